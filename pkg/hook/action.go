package hook

import "time"

// Action is something to do that leaves no undo record. Each needs its verb in
// Needs, except those that act on the host.
type Action interface{ isAction() }

// Result is what came of an action.
type Result struct {
	// Err is set only when there was no answer: no exit code, no HTTP status.
	Err error
	// Code is the exit code or the HTTP status.
	Code int
	// Output is the standard output or the response body, cut at 1 MiB.
	Output string
	// ErrorOutput is the standard error, cut likewise.
	ErrorOutput string
}

// Delete deletes exactly the object with Ref's UID, with its own grace period.
// An object that is already gone is a success.
type Delete struct{ Ref Ref }

// Exec runs a command in a pod. It needs "get" and "create" on pods/exec.
type Exec struct {
	Pod       Ref
	Container string
	Command   []string
	// Timeout is zero for as long as the hook has.
	Timeout time.Duration
}

// PatchStatus applies a merge patch to the status subresource, if the object
// is still at ResourceVersion.
type PatchStatus struct {
	Ref             Ref
	ResourceVersion string
	Status          map[string]any
}

// Request is the part that HTTP and Proxy share.
type Request struct {
	Method string
	Header map[string]string
	Body   string
	// Timeout is zero for as long as the hook has.
	Timeout time.Duration
}

// Proxy calls a pod or a Service through the API server. The verb that it needs
// on the proxy subresource follows the method.
type Proxy struct {
	Request
	To   Ref
	TLS  bool
	Port int
	// Path may end in a query.
	Path string
}

// HTTP calls a URL from the host.
type HTTP struct {
	Request
	URL string
	// CAFile replaces the host's certificate authorities.
	CAFile string
}

// Dial opens and closes a TCP connection from the host.
type Dial struct {
	Address string
	Timeout time.Duration
}

// Command runs a program on the host, with no shell and a clean environment.
type Command struct {
	Argv    []string
	Env     map[string]string
	Timeout time.Duration
}

func (Delete) isAction()      {}
func (Exec) isAction()        {}
func (PatchStatus) isAction() {}
func (Proxy) isAction()       {}
func (HTTP) isAction()        {}
func (Dial) isAction()        {}
func (Command) isAction()     {}
