package expect

// Missed names an expectation that failed at a scenario event already reached, or returns an empty string.
func (c *Scorecard) Missed(event int) string {
	for _, verdict := range c.reached[event] {
		if !verdict.Passed {
			return c.suite.checkpoints[event].when + ", " + verdict.Expression + " did not hold"
		}
	}
	return ""
}
