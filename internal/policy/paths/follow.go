package paths

// Follow is Real, and also returns where each link on the way stands.
func Follow(name string) (reached string, links []string) { return follow(name) }
