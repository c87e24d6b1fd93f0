package node

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

const module = "github.com/lastcall-project/lastcall"

var built sync.Map // package to func() (string, error)

// Checkout returns the path of a file of this repository.
func Checkout(t testing.TB, file string) string {
	t.Helper()
	root, err := checkout()
	check(t, err)
	return filepath.Join(root, file)
}

var checkout = sync.OnceValues(func() (string, error) {
	out, err := output(exec.Command("go", "list", "-m", "-f", "{{.Dir}}", module))
	return strings.TrimSpace(out), err
})

// Build compiles a main package of this repository, such as "cmd/lastcall",
// once for the test process, and returns the path of the static program.
func Build(t testing.TB, pkg string) string {
	t.Helper()
	once, _ := built.LoadOrStore(pkg, sync.OnceValues(func() (string, error) {
		root, err := checkout()
		if err != nil {
			return "", err
		}
		// A lasting path lets go build skip the link when nothing has changed.
		dir, err := cacheDir("bin", fmt.Sprintf("%.6x", sha256.Sum256([]byte(root))))
		if err != nil {
			return "", err
		}
		program := filepath.Join(dir, path.Base(pkg))
		cmd := exec.Command("go", "build", "-trimpath", "-ldflags=-s -w", "-o", program, path.Join(module, pkg))
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
		_, err = output(cmd)
		return program, err
	}))
	program, err := once.(func() (string, error))()
	check(t, err)
	return program
}
