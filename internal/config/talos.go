package config

import (
	"path"
	"slices"
	"strings"
)

// ExtensionName is the name of lastcall's ExtensionServiceConfig.
const ExtensionName = "lastcall"

// ExtensionFile is one of the configFiles of an ExtensionServiceConfig.
type ExtensionFile struct {
	MountPath string
	Content   string
	// Line is where Content starts, if it is written as a block.
	Line int
}

// ExtensionFiles finds a service's files in a Talos machine configuration, in a
// patch of one, or in what "talosctl get machineconfig -o yaml" prints.
func ExtensionFiles(text, service string) []ExtensionFile {
	return extensionFiles(parseDocuments(text, position{line: 1}), service)
}

// KubePrism returns what a machine configuration sets, if anything: the port, or
// that KubePrism is off.
func KubePrism(text string) (port string, off bool) {
	for _, d := range machineDocuments(parseDocuments(text, position{line: 1})) {
		if settings := d.root.get("machine").get("features").get("kubePrism"); settings != nil {
			return settings.textAt("port"), slices.Contains(wordsForFalse, strings.ToLower(settings.textAt("enabled")))
		}
	}
	return "", false
}

// machineDocuments unwraps the resource that talosctl prints.
func machineDocuments(documents []document) []document {
	for _, d := range documents {
		if spec := d.root.get("spec"); spec != nil && d.root.get("metadata").textAt("type") == "MachineConfigs.config.talos.dev" {
			// The active and the persistent configuration are both printed.
			return parseDocuments(spec.text, position{line: spec.line + 1})
		}
	}
	return documents
}

func extensionFiles(documents []document, service string) []ExtensionFile {
	var files []ExtensionFile
	for _, d := range machineDocuments(documents) {
		list := d.root.get("configFiles")
		if d.kind != "extensionserviceconfig" || d.name != service || list == nil {
			continue
		}
		for _, item := range list.items {
			files = append(files, ExtensionFile{item.textAt("mountPath"), item.textAt("content"), item.locate("content").line + 1})
		}
	}
	return files
}

// parseFile reads lastcall's documents, from inside a machine configuration if
// the text is one.
func parseFile(name, text string) []document {
	documents := parseDocuments(text, position{name, 1})
	files := extensionFiles(documents, ExtensionName)
	if len(files) == 0 {
		return documents
	}
	files = slices.DeleteFunc(files, func(f ExtensionFile) bool { return !isYAMLName(path.Base(f.MountPath)) })
	slices.SortStableFunc(files, func(a, b ExtensionFile) int { return strings.Compare(a.MountPath, b.MountPath) })
	documents = nil
	for _, file := range files {
		documents = append(documents, slices.DeleteFunc(parseDocuments(file.Content, position{name, file.Line}), document.isKubeconfig)...)
	}
	return documents
}
