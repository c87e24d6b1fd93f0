package main

import (
	"github.com/lastcall-project/lastcall/hooks/cnpg"
	"github.com/lastcall-project/lastcall/hooks/command"
	"github.com/lastcall-project/lastcall/hooks/exec"
	"github.com/lastcall-project/lastcall/hooks/http"
	"github.com/lastcall-project/lastcall/hooks/patch"
	"github.com/lastcall-project/lastcall/hooks/patroni"
	"github.com/lastcall-project/lastcall/hooks/recipes"
	"github.com/lastcall-project/lastcall/hooks/restart"
	"github.com/lastcall-project/lastcall/hooks/scale"
	"github.com/lastcall-project/lastcall/hooks/wait"
	"github.com/lastcall-project/lastcall/internal/config"
	"github.com/lastcall-project/lastcall/pkg/hook"
)

// catalog is every kind of hook and every recipe that this binary knows.
var catalog = config.Catalog{
	Kinds: []hook.Kind{
		cnpg.Kind, patroni.Kind,
		scale.Kind, patch.Kind, restart.Kind, wait.Kind,
		exec.Kind, http.Kind, command.Kind,
	},
	Recipes: recipes.FS,
}
