package report

import "github.com/fleetsim/fleetsim/sim/result"

// kubeletRows gives the overview a row for each node feature that the run used.
func kubeletRows(r *result.Result, row func(name string, p phrase)) {
	if labels := r.SELinux; labels != (result.SELinux{}) {
		row("SELinux", phrase{Plural(labels.Relabelled, "volume") + " relabelled in " + Seconds(labels.RelabelSeconds), integer(labels.Mounted) + " by mount option"})
	}
	if k := r.Kubelet; k != (result.Kubelet{}) {
		row("Kubelets", phrase{Plural(k.Rejected, "pod") + " not admitted", Plural(k.FailedPrepares, "failed prepare")})
	}
	if resizes := r.Resizes; resizes != (result.Resizes{}) {
		row("Resizes", phrase{
			integer(resizes.Applied) + " applied", integer(resizes.Deferred) + " deferred", integer(resizes.Refused) + " refused", integer(resizes.Failed) + " failed",
		})
	}
	if users := r.UserNamespaces; users.Isolated > 0 {
		isolated := phrase{Plural(users.Isolated, "pod")}
		isolated.add(users.IsolatedPercent, Percentage, "%s of those started")
		row("User namespaces", isolated)
	}
	if images := r.Images; images.ColdStart.Count+images.WarmStart.Count > 0 {
		pulls := phrase{Plural(images.Pulls, "pull"), gibibytes(float64(images.BytesPulled))}
		if images.FailedPulls > 0 {
			pulls = append(pulls, integer(images.FailedPulls)+" failed")
		}
		if images.Collected > 0 {
			pulls = append(pulls, integer(images.Collected)+" collected")
		}
		pulls.add(&images.IdleGPUHours, Number, "%s GPU-hours held idle")
		row("Images", pulls)
		row("Cold start", delay(images.ColdStart, "never started"))
		row("Warm start", delay(images.WarmStart, "never started"))
	}
}
