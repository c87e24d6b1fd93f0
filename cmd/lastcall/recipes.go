package main

import (
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

type recipe struct {
	Name    string `json:"name"`
	Summary string `json:"summary"`
	YAML    string `json:"yaml"`
}

var _ = register(func() *cobra.Command {
	command := &cobra.Command{
		Use:       "recipes [NAME]",
		Short:     "List the ready-made hooks, or print one",
		Example:   "  lastcall recipes\n  lastcall recipes rook-ceph > /etc/lastcall/ceph.yaml",
		Args:      cobra.MaximumNArgs(1),
		ValidArgs: catalog.RecipeNames(),
	}
	format := outputFlag(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		all, err := readRecipes()
		if err != nil {
			return err
		}
		if len(args) == 0 {
			return listRecipes(command.OutOrStdout(), all, format)
		}
		i := slices.IndexFunc(all, func(r recipe) bool { return strings.EqualFold(r.Name, args[0]) })
		switch {
		case i < 0:
			return usageError{fmt.Errorf("%q is not a recipe; choose one of %s", args[0], strings.Join(catalog.RecipeNames(), ", "))}
		case format.json:
			return printJSON(command.OutOrStdout(), all[i])
		}
		_, err = io.WriteString(command.OutOrStdout(), all[i].YAML)
		return err
	}
	return command
})

func readRecipes() ([]recipe, error) {
	var all []recipe
	for _, name := range catalog.RecipeNames() {
		text, err := fs.ReadFile(catalog.Recipes, name+".yaml")
		if err != nil {
			return nil, err
		}
		firstLine, _, _ := strings.Cut(string(text), "\n")
		all = append(all, recipe{Name: name, Summary: strings.TrimPrefix(firstLine, "# "), YAML: string(text)})
	}
	return all, nil
}

func listRecipes(out io.Writer, all []recipe, format *output) error {
	if format.json {
		return printJSON(out, all)
	}
	for _, r := range all {
		if _, err := fmt.Fprintf(out, "%-16s %s\n", r.Name, r.Summary); err != nil {
			return err
		}
	}
	return nil
}
