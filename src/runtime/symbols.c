#include "runtime/symbols.h"

#include "base/file.h"
#include "base/text.h"
#include "runtime/api.h"
#include "runtime/process.h"
#include "runtime/thread.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A sanitizer's runtime calls dlsym before it can check anything. */
#define BEFORE_SANITIZERS __attribute__((no_sanitize("address", "undefined", "thread")))

typedef void *dlsym_fn(void *handle, const char *name);

extern const struct gt_substitute *const __start_gt_substitutes[], *const __stop_gt_substitutes[];

BEFORE_SANITIZERS static dlsym_fn *real_dlsym(void)
{
	static dlsym_fn *_Atomic real;

	if (!real)
		real = (dlsym_fn *)dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
	return real;
}

void *gt_dlsym_real(void *handle, const char *name)
{
	void *address = real_dlsym()(handle, name);

	/* The program must not see an error that was ours. */
	if (!address)
		dlerror();
	return address;
}

struct search {
	const char *prefix;
	size_t skipped; /* How many that match come before the one wanted. */
	char path[PATH_MAX];
};

static int match_library(struct dl_phdr_info *library, size_t size, void *context)
{
	struct search *search = context;

	(void)size;
	if (!gt_starts_with(gt_file_name(library->dlpi_name), search->prefix) || search->skipped--)
		return 0;
	snprintf(search->path, sizeof(search->path), "%s", library->dlpi_name);
	return 1;
}

void *gt_library_loaded(const char *prefix)
{
	struct search search = {.prefix = prefix};

	if (!dl_iterate_phdr(match_library, &search))
		return NULL;
	return dlopen(search.path, RTLD_LAZY | RTLD_NOLOAD);
}

void *gt_symbol_anywhere(const char *name)
{
	void *found = gt_dlsym_real(RTLD_NEXT, name);

	for (size_t index = 0; !found; index++) {
		struct search search = {.prefix = "", .skipped = index};

		if (!dl_iterate_phdr(match_library, &search))
			return NULL;
		void *library = *search.path ? dlopen(search.path, RTLD_LAZY | RTLD_NOLOAD) : NULL;

		if (!library) {
			dlerror();
			continue;
		}
		found = gt_dlsym_real(library, name);
		if (gt_is_own_code(found))
			found = NULL;
		if (!found)
			dlclose(library);
	}
	return found;
}

static int compare_name(const void *name, const void *function)
{
	return strcmp(name, ((const struct gt_function *)function)->name);
}

const struct gt_function *gt_function_find(const struct gt_api *api, const char *name)
{
	return bsearch(name, api->functions, api->function_count, sizeof(*api->functions),
		       compare_name);
}

const char *gt_enumerator_name(const struct gt_enumeration *enumeration, int64_t value)
{
	for (size_t i = 0; i < enumeration->count; i++)
		if (enumeration->values[i].value == value)
			return enumeration->values[i].name;
	return NULL;
}

static void *interposer_of(const struct gt_function *function)
{
	return function->api->interposers[function - function->api->functions];
}

void *gt_function_real(const struct gt_function *function)
{
	struct gt_site *site = gt_site_of(function);
	void *real = site->real;

	if (GT_LIKELY(real))
		return real;
	if (!*function->api->library) {
		real = gt_symbol_anywhere(function->name);
		site->real = real;
		return real;
	}
	real = gt_dlsym_real(RTLD_NEXT, function->name);
	/* A library opened with RTLD_LOCAL is beyond the reach of RTLD_NEXT. Opening any keeps it
	 * loaded, but may call malloc. */
	void *library =
		real && gt_in_signal_handler() ? NULL : gt_library_loaded(function->api->library);

	if (!real && library)
		real = gt_dlsym_real(library, function->name);
	site->real = real;
	return real;
}

void *gt_function_interpose(struct gt_api *api, const char *name, void *real)
{
	const struct gt_function *function = gt_function_find(api, name);

	if (function && (real == interposer_of(function) || real == gt_function_real(function)))
		return interposer_of(function);
	if (function && !gt_site_of(function)->real) {
		gt_site_of(function)->real = real;
		return interposer_of(function);
	}
	gt_process_note(
		GT_NOTE_WARNING,
		"the program obtained %s, which this build cannot interpose: any calls to it "
		"are missing",
		name);
	return real;
}

static const struct gt_function *find_in_any_api(const char *name)
{
	const struct gt_function *function = NULL;

	for (struct gt_api *const *api = gt_apis; *api && !function; api++)
		function = gt_function_find(*api, name);
	return function;
}

static void *find_substitute(const char *name)
{
	for (const struct gt_substitute *const *entry = __start_gt_substitutes;
	     entry < __stop_gt_substitutes; entry++)
		if (strcmp((*entry)->name, name) == 0)
			return (*entry)->function;
	return NULL;
}

static void *look_up_interposed(void *handle, const char *name)
{
	const struct gt_function *function = find_in_any_api(name);
	void *real = function ? gt_function_real(function) : NULL;
	void *found = real_dlsym()(handle, name);

	if (!found || !function)
		return found && !gt_this_thread.unobserved ? find_substitute(name) : found;
	if (found != real && found != interposer_of(function))
		return found; /* Another library's function of the same name, such as an ICD's. */
	/* Without the vendor's library, the lookup must fail as it would without us. */
	if (!real) {
		/* Not a tail call, which would make it the program's RTLD_NEXT. */
		void *volatile next = real_dlsym()(RTLD_NEXT, name);

		return next;
	}
	return gt_this_thread.unobserved ? real : interposer_of(function);
}

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
static bool sanitizer_is_starting = true;

__attribute__((constructor)) static void note_sanitizer_started(void)
{
	sanitizer_is_starting = false;
}
#else
static const bool sanitizer_is_starting = false;
#endif

BEFORE_SANITIZERS dlsym_fn *gt_dlsym_choose(void *handle, const char *name)
{
	if (handle == RTLD_NEXT || sanitizer_is_starting)
		return real_dlsym();
	return find_in_any_api(name) || find_substitute(name) ? look_up_interposed : real_dlsym();
}
