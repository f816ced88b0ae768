package target

// UnfitError says that a target answers, but is set up so that it would lose or damage data. It names the
// setting and the remedy. Unlike an outage it makes check and apply fail; a running subscriber stalls.
type UnfitError string

func (e UnfitError) Error() string { return string(e) }
