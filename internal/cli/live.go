package cli

import "github.com/spf13/cobra"

// addLiveFlags adds the flags that change or try a running door's policy. openOptions reads them.
func addLiveFlags(cmd *cobra.Command) {
	if cmd.PersistentFlags().Lookup("watch") != nil {
		return // addGateFlags has added them
	}
	cmd.PersistentFlags().Bool("watch", false, "reload the policy when it is saved, unless agents may write there")
	cmd.PersistentFlags().String("shadow", "", "judge by this candidate `FILE` too, and record where it differs")
}
