package settle

import (
	"errors"
	"time"

	"k8s.io/client-go/util/workqueue"

	"github.com/fleetsim/fleetsim/sim/internal/settle/queuewatch"
)

// Account counts one named source of outstanding work.
type Account struct {
	ledger *Ledger
	open   int
	// delay is how long an item that was put off still counts.
	delay time.Duration
}

// Account returns the account of that name, opening it if need be.
func (l *Ledger) Account(name string) *Account {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.accounts[name] == nil {
		l.accounts[name] = &Account{ledger: l}
	}
	return l.accounts[name]
}

// Added counts one more piece of work.
func (a *Account) Added() { a.change(+1) }

// Done counts one piece of work as finished.
func (a *Account) Done() { a.change(-1) }

func (a *Account) change(delta int) {
	a.ledger.mu.Lock()
	defer a.ledger.mu.Unlock()
	a.open += delta
	a.ledger.adjust(delta)
}

// Delayed hears that a queue put an item off, but not for how long. Most such items follow a
// conflict, and the write that won brings a watch event that queues them again. CountDelays
// covers the queues that put work off as a matter of course.
func (a *Account) Delayed() {
	a.ledger.mu.Lock()
	delay := a.delay
	a.ledger.mu.Unlock()
	if delay > 0 {
		a.Added()
		time.AfterFunc(delay, a.Done)
	}
}

// CountDelays has an item that the named queue puts off count as outstanding for that long.
func (l *Ledger) CountDelays(queue string, delay time.Duration) {
	account := l.queue(queue)
	l.mu.Lock()
	defer l.mu.Unlock()
	account.delay = delay
}

func (l *Ledger) queue(name string) *Account { return l.Account("queue " + name) }

// WatchQueues counts the items of every named work queue that this process makes from now on.
func (l *Ledger) WatchQueues() error {
	queuewatch.Watch(func(name string) queuewatch.Listener { return l.queue(name) })

	const name = "ledger_self_test"
	queue := workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[int]{Name: name})
	defer queue.ShutDown()
	queue.Add(0)
	counted := l.queue(name).open == 1
	item, _ := queue.Get()
	queue.Done(item)
	if !counted {
		return errors.New("another package took client-go's work queue metrics first, so the cluster's idleness cannot be known")
	}
	return nil
}
