package config

// Notify lists the listeners.
type Notify struct {
	Command []string `yaml:"command" doc:"Program run for each notice, with upsmon's NOTIFYTYPE and UPSNAME."`
}
