package sqldb

// Pooled reports whether a pooler such as PgBouncer stands before a database that has been used.
func Pooled(db DB) bool {
	p, ok := db.(*postgres)
	return ok && p.pooled.Load()
}

// File returns the path of a SQLite database, and "" for any other.
func File(db DB) string {
	if s, ok := db.(*sqlite); ok {
		return s.path
	}
	return ""
}
