package run

type guard struct{}

func recoverRuns(string, *report) error                         { return nil }
func newGuard(*layout, string, string, *report) (*guard, error) { return &guard{}, nil }
func (*guard) start(any, any)                                   {}
func (*guard) finish() error                                    { return nil }
