package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// Debian keeps NUT's programs here. Its /sbin/upsd is a wrapper that does
// nothing unless the machine's own NUT is enabled, so these come before PATH.
var nutFolders = []string{"/lib/nut", "/usr/lib/nut", "/usr/libexec/nut"}

// ToolsDir is the folder that scripts/tools.sh fills.
func ToolsDir() string {
	cache := os.Getenv("XDG_CACHE_HOME")
	if cache == "" {
		cache = filepath.Join(os.Getenv("HOME"), ".cache")
	}
	return filepath.Join(cache, "lastcall", "bin")
}

// Find returns the path of a program that the rig needs.
func Find(name string) (string, error) {
	var candidates []string
	for _, folder := range nutFolders {
		candidates = append(candidates, filepath.Join(folder, name))
	}
	candidates = append(candidates, name, filepath.Join("/usr/sbin", name), filepath.Join(ToolsDir(), name))
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is neither on PATH nor in %s: run scripts/tools.sh", name, ToolsDir())
}

// startProgram finds a program and starts it, with its log in dir.
func startProgram(dir, name string, args ...string) (*Process, error) {
	path, err := Find(name)
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(path, args...)
	cmd.Env = append(os.Environ(), "GOGC=400", "ETCD_UNSUPPORTED_ARCH=arm64") // Memory is cheaper than CPU here.
	return StartProcess(cmd, filepath.Join(dir, name+".log"))
}

// writeFiles writes private files into dir.
func writeFiles(dir string, files map[string]string) error {
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			return err
		}
	}
	return nil
}

// ReplaceFile writes a private file in one step, as editors and secret stores do.
func ReplaceFile(path string, content []byte) error {
	if err := os.WriteFile(path+".new", content, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
