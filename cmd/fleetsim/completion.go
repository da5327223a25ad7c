package main

import "github.com/spf13/cobra"

// addCompletionCommand adds cobra's own, with examples like the rest.
func addCompletionCommand(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		if cmd.Name() == "completion" {
			cmd.Use = "completion SHELL"
			cmd.Example = `  source <(fleetsim completion bash)
  fleetsim completion fish > ~/.config/fish/completions/fleetsim.fish`
		}
	}
}
