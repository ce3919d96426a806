#ifndef SCENES_H
#define SCENES_H

#include <stdio.h>

#define WHOLE __attribute__((noinline, noclone))

/* A function counts its own calls with COUNT(), and the program prints them all as it ends. */
struct counter {
	const char *name;
	long calls;
};

#define COUNT()                                                                                    \
	do {                                                                                       \
		static struct counter counter                                                      \
			__attribute__((section("counters"))) = {__func__, 0};                      \
		__atomic_fetch_add(&counter.calls, 1, __ATOMIC_RELAXED);                           \
	} while (0)

void print_counts(void);
void forget_counts(void);

struct scene {
	const char *name;
	void (*play)(const char *argument);
};

#define SCENE(name)                                                                                \
	static void scene_##name(const char *argument);                                            \
	static const struct scene entry_##name                                                     \
		__attribute__((used, section("scenes"))) = {#name, scene_##name};                  \
	static void scene_##name(__attribute__((unused)) const char *argument)

long tiny(long value);

#endif
