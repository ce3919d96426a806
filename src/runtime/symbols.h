/* Finding the vendors' functions, and answering programs that look them up with dlsym. */
#ifndef GT_RUNTIME_SYMBOLS_H
#define GT_RUNTIME_SYMBOLS_H

#include <stdbool.h>

/* The C library's dlsym, called from this library. */
void *gt_dlsym_real(void *handle, const char *name);

/* A handle that keeps loaded the first library whose file name begins so, or NULL. */
void *gt_library_loaded(const char *prefix);

/* The first definition that is not ours in any loaded library, which then stays loaded; or NULL. */
void *gt_symbol_anywhere(const char *name);

static inline bool gt_is_own_code(const void *address)
{
	extern const char __ehdr_start[] __attribute__((visibility("hidden")));
	extern const char __etext[] __attribute__((visibility("hidden")));

	return (const char *)address >= __ehdr_start && (const char *)address < __etext;
}

/* GT_SUBSTITUTE(function): a program that finds some library's function of this name through dlsym
 * gets ours instead. The APIs' interposers need none. */
struct gt_substitute {
	const char *name;
	void *function;
};

#define GT_SUBSTITUTE(function) GT_SUBSTITUTE_AS(function, function)
#define GT_SUBSTITUTE_AS(name, function)                                                           \
	static const struct gt_substitute *substitute_##name                                       \
		__attribute__((used, retain, section("gt_substitutes"))) =                         \
			&(const struct gt_substitute)                                              \
	{                                                                                          \
#function, (void *)(function)                                                      \
	}

#endif
