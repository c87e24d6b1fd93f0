package main

import (
	"github.com/lastcall-project/lastcall/pkg/hook"
)

// kinds is every kind of hook that this binary knows.
var kinds = []hook.Kind{}
