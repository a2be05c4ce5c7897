// Package quickstart keeps the PostgreSQL parser from registering its 300 protobuf types as the
// program starts. Lidgate reads the parse tree as plain structs and never marshals it.
//
// Only the lidgate program imports it: a program that embeds Lidgate may marshal those types.
package quickstart

import _ "unsafe" // for linkname

// The generated init does nothing when this is set. Having no imports and a path that sorts
// earlier, this package is initialised first; if it were not, only the time would be lost.
//
//go:linkname descriptor github.com/sqlc-dev/oliphant/ast.File_pg_query_proto
var descriptor any

func init() { descriptor = struct{}{} }
