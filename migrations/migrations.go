// Package migrations holds the schema, as numbered files that only go up.
//
// PostgreSQL's run with the search path set to the configured schema. SQLite's
// first two must be safe to repeat, since an application's open transaction may
// have to apply them before anything else can get the write lock.
package migrations

import "embed"

// Files holds postgres/*.sql and sqlite/*.sql, the same versions in both.
//
//go:embed postgres/*.sql sqlite/*.sql
var Files embed.FS
