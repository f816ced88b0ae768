// Package chaos has only tests. They run the built program against real servers, break every part
// while an application writes, and check the promise: each target converges on exactly its scope,
// and gets each of its events.
//
//	make chaos SEED=7 FAULTS=500
//	KINDS='crash|broker' go test -v -run TestFaults ./chaos
//	SOURCE=mariadb CAPTURE=log TARGET=redis,sqlite go test -v -run TestFaults ./chaos
//	CAPTURE=log SEED=7 MIGRATIONS=60 go test -v -run TestMigrations ./chaos
//
// A seed fixes the faults, the migrations and each writer's transactions, though not how they interleave.
package chaos
