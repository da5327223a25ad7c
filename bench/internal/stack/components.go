package stack

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"go.etcd.io/etcd/server/v3/embed"
	"k8s.io/component-base/cli"
	apiserver "k8s.io/kubernetes/cmd/kube-apiserver/app"
	controllermanager "k8s.io/kubernetes/cmd/kube-controller-manager/app"
	scheduler "k8s.io/kubernetes/cmd/kube-scheduler/app"
)

// marker is the first argument of a component's process. The second is the component's name.
const marker = "--stock-component"

var components = map[string]func(args []string) error{
	"etcd":                    runEtcd,
	"kube-apiserver":          func(args []string) error { return runCommand(apiserver.NewAPIServerCommand(), args) },
	"kube-controller-manager": func(args []string) error { return runCommand(controllermanager.NewControllerManagerCommand(), args) },
	"kube-scheduler":          func(args []string) error { return runCommand(scheduler.NewSchedulerCommand(), args) },
	"kwok":                    func(args []string) error { return runKWOK(context.Background(), args[0]) },
}

// Serve must come first in main or TestMain. It returns at once, unless this process was started
// as a component: then it is that component until its parent ends.
func Serve() {
	if len(os.Args) < 3 || os.Args[1] != marker {
		return
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	fmt.Fprintln(os.Stderr, os.Args[2], "ended:", components[os.Args[2]](os.Args[3:]))
	os.Exit(1)
}

func runCommand(command *cobra.Command, args []string) error {
	command.SetArgs(args)
	return cli.RunNoErrOutput(command)
}

// runEtcd is the server of etcd's own binary, with its flags and without its proxy subcommands.
func runEtcd(args []string) error {
	config, flags := embed.NewConfig(), flag.NewFlagSet("etcd", flag.ContinueOnError)
	config.AddFlags(flags)
	if err := flags.Parse(args); err != nil {
		return err
	}
	config.ListenClientUrls, config.AdvertiseClientUrls = etcdClientURLs, etcdClientURLs
	config.ListenPeerUrls, config.AdvertisePeerUrls = etcdPeerURLs, etcdPeerURLs
	config.InitialCluster = config.InitialClusterFromName(config.Name)
	server, err := embed.StartEtcd(config)
	if err != nil {
		return err
	}
	return <-server.Err()
}
