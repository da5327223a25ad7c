package capacity

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"

	"github.com/fleetsim/fleetsim/sim/internal/report"
	"github.com/fleetsim/fleetsim/sim/internal/scenario"
	"github.com/fleetsim/fleetsim/sim/internal/source"
	"github.com/fleetsim/fleetsim/sim/result"
)

// probeFormat is the version of a saved probe. One of any other version is run again.
const probeFormat = 1

// Outcome is what a run leaves: its result, or else why it was stopped.
type Outcome struct {
	Stopped string         `json:"stopped,omitempty"`
	Result  *result.Result `json:"result,omitempty"`
}

type savedProbe struct {
	FormatVersion int    `json:"formatVersion"`
	Key           string `json:"key"`
	Outcome
}

// identity is a digest of all that a run depends on, but for its seed and its pools' counts. It
// covers the contents of traces and manifests, and not where they or the scenario's keys are written.
type identity [sha256.Size]byte

func identify(s *scenario.Scenario) (identity, error) {
	var bare scenario.Scenario
	encoded, err := json.Marshal(s)
	if err == nil {
		err = json.Unmarshal(encoded, &bare)
	}
	if err != nil {
		return identity{}, fmt.Errorf("encoding the scenario: %w", err)
	}
	bare.File, bare.Seed, bare.Plan, bare.Notes = "", 0, nil, nil
	for i := range bare.Fleet {
		bare.Fleet[i].Count = 0
	}
	for _, w := range bare.Workloads {
		if w.Trace != nil {
			w.Trace.File = ""
		}
	}
	erasePositions(reflect.ValueOf(&bare))
	encoded, err = json.Marshal(&bare)
	return sha256.Sum256(encoded), err
}

func erasePositions(v reflect.Value) {
	switch {
	case v.Type() == reflect.TypeFor[source.Position]() || v.Type() == reflect.TypeFor[*source.Outline]():
		v.SetZero()
	case v.Kind() == reflect.Pointer && !v.IsNil():
		erasePositions(v.Elem())
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			if v.Field(i).CanSet() {
				erasePositions(v.Field(i))
			}
		}
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Struct:
		for i := range v.Len() {
			erasePositions(v.Index(i))
		}
	case v.Kind() == reflect.Map && v.Type().Elem().Kind() == reflect.Struct:
		for key, item := range v.Seq2() {
			erased := reflect.New(item.Type()).Elem()
			erased.Set(item)
			erasePositions(erased)
			v.SetMapIndex(key, erased)
		}
	}
}

// key names the run of a scenario with this identity by one build of the simulator.
func (id identity) key(build string, s *scenario.Scenario) string {
	digest := sha256.New()
	fmt.Fprintf(digest, "%q %x %d", build, id, s.Seed)
	for _, pool := range s.Fleet {
		fmt.Fprintf(digest, " %d", pool.Count)
	}
	return hex.EncodeToString(digest.Sum(nil)[:16])
}

// Store keeps a file for each probe, so that any number of processes can share a folder.
type Store struct {
	// Dir receives the probes. If it is empty, none is saved.
	Dir string
	// Others are folders to read probes from as well. Those that are used are copied to Dir.
	Others []string
}

// load returns the fullest saved outcome, or nil. Files that cannot be used are passed over, and come back as the error.
func (s Store) load(key string) (best *Outcome, from string, skipped error) {
	for _, dir := range append([]string{s.Dir}, s.Others...) {
		if dir == "" || best != nil && best.Result != nil {
			continue
		}
		path := filepath.Join(dir, key+".json")
		outcome, err := readProbe(path, key)
		if err == nil {
			best, from = outcome, dir
		} else if !errors.Is(err, fs.ErrNotExist) {
			skipped = errors.Join(skipped, fmt.Errorf("%s: %w", path, err))
		}
	}
	return best, from, skipped
}

func readProbe(path, key string) (*Outcome, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var saved struct {
		savedProbe
		Result json.RawMessage `json:"result"`
	}
	switch err := json.Unmarshal(data, &saved); {
	case err != nil:
		return nil, fmt.Errorf("it is damaged: %w", err)
	case saved.FormatVersion != probeFormat:
		return nil, fmt.Errorf("it has formatVersion %d, and this fleetsim reads %d", saved.FormatVersion, probeFormat)
	case saved.Key != key:
		return nil, errors.New("it belongs to another run")
	case saved.Stopped != "":
		return &Outcome{Stopped: saved.Stopped}, nil
	}
	r, err := result.Parse(saved.Result)
	if err == nil && r.Partial {
		err = errors.New("its run was interrupted")
	}
	return &Outcome{Result: r}, err
}

func (s Store) save(key string, outcome *Outcome) error {
	if s.Dir == "" {
		return nil
	}
	if err := os.MkdirAll(s.Dir, 0o777); err != nil {
		return fmt.Errorf("saving a probe: %w", err)
	}
	return report.Publish(s.Dir, report.File{Name: key + ".json", Write: func(w io.Writer) error {
		return json.NewEncoder(w).Encode(savedProbe{probeFormat, key, *outcome})
	}})
}
