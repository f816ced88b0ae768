package main

// In a build with cgo, glibc reserves for each thread an arena of 64 MiB and a stack of 8 MiB, which Go hardly uses. Under a
// limit on address space (ulimit -v) they leave no room for Go's heap. Threads start before any Go code, hence the constructor.

/*
#define _GNU_SOURCE
#include <malloc.h>
#include <pthread.h>

#ifdef __GLIBC__
__attribute__((constructor)) static void reserve_less(void) {
	mallopt(M_ARENA_MAX, 1);

	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 1 << 20);
	pthread_setattr_default_np(&attributes);
	pthread_attr_destroy(&attributes);
}
#endif
*/
import "C"
