// Package recipes holds ready-made Hook documents for common operators.
//
// A recipe is a file NAME.yaml whose first line is a comment that sums it up.
// Adding one needs no Go.
package recipes

import "embed"

// FS holds one YAML file for each recipe.
//
//go:embed *.yaml
var FS embed.FS
