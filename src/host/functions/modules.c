/* Finds each module between its loading and its constructors: a rewritten one gets the runtime's
 * entry point, and under `trace --functions` any other is patched. */
#include "base/file.h"
#include "base/hash.h"
#include "base/map.h"
#include "base/text.h"
#include "host/functions/patch.h"
#include "host/functions/shadow_stack.h"
#include "host/functions/standalone.h"
#include "runtime/api.h"
#include "runtime/bindings.h"
#include "runtime/process.h"
#include "runtime/settings.h"
#include "runtime/thread.h"
#include "tape/run_folder.h"

#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

/* The tracer itself runs on these. */
static const char *const never_patched[] = {"ld-*.so*",	       "libc.so*",	 "libc-2.*",
					    "libpthread[.-]*", "libdl[.-]*",	 "librt[.-]*",
					    "linux-vdso*",     "lib*san.so*",	 "libclang_rt.*",
					    GT_RUNTIME_NAME,   "libhosttrace.so"};
static const char *const patched_only_if_named[] = {"libgcc_s.*", "libstdc++.*", "lib[nr]ccl.*"};

/* The loader's lock guards these: only dl_iterate_phdr's callback touches them. */
static struct gt_map known; /* From a module's address and name to its struct gt_patched. */
static unsigned long long loads_seen;

struct visit {
	bool patches; /* False for the libraries that the tracer loads for itself. */
	bool has_begun;
};

static bool is_among(const char *name, const char *const *patterns, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (fnmatch(patterns[i], name, 0) == 0)
			return true;
	return false;
}

static bool is_gpu_library(const char *name)
{
	for (struct gt_api *const *api = gt_apis; *api; api++)
		if (*(*api)->library && gt_starts_with(name, (*api)->library))
			return true;
	return false;
}

static void tell_launcher(void)
{
	static bool has_told;

	if (!has_told && gt_settings()->patch && gt_settings()->output)
		gt_run_folder_add(gt_settings()->output, "functions", "traced");
	has_told = true;
}

static struct gt_patched patch(const struct dl_phdr_info *module)
{
	char executable[PATH_MAX] = "";
	const char *path = *module->dlpi_name ? module->dlpi_name : executable;

	if (!*path && readlink("/proc/self/exe", executable, sizeof(executable) - 1) < 0)
		path = program_invocation_name;
	const char *name = gt_file_name(path);

	if (is_among(name, never_patched, GT_COUNT_OF(never_patched)))
		return (struct gt_patched){0};
	struct gt_patched patched = gt_patch_module(
		module, path,
		is_gpu_library(name) ||
			is_among(name, patched_only_if_named, GT_COUNT_OF(patched_only_if_named)));

	if (patched.count)
		tell_launcher();
	return patched;
}

static void patch_once(const struct dl_phdr_info *module, bool patches)
{
	uint64_t *entry = gt_map_put(&known, module->dlpi_addr, gt_hash_string(module->dlpi_name));
	struct gt_patched *patched = entry ? (struct gt_patched *)*entry : NULL;

	if (!entry || (patched && gt_patches_remain(module, patched)))
		return;
	if (!patched && !(patched = calloc(1, sizeof(*patched))))
		return;
	*entry = (uint64_t)patched;
	gt_patched_finish(patched);
	if (gt_settings()->hosttrace)
		gt_standalone_start("");
	if (patches)
		*patched = patch(module);
}

static void connect(const struct dl_phdr_info *module, const struct gt_image *image)
{
	if (image->version == GT_IMAGE_VERSION && gt_image_data(image)->enter)
		return;
	gt_standalone_start(
		image->version == GT_IMAGE_VERSION ? (const char *)image + image->settings : "");
	tell_launcher();
	if (image->version == GT_IMAGE_VERSION)
		gt_image_connect(image);
	else
		gt_process_note(
			GT_NOTE_INCOMPLETE,
			"%s was instrumented by another version of gputape; instrument it again",
			*module->dlpi_name ? module->dlpi_name : program_invocation_name);
}

static int visit_module(struct dl_phdr_info *module, size_t size, void *context)
{
	struct visit *visit = context;

	(void)size;
	if (!visit->has_begun && module->dlpi_adds == loads_seen)
		return 1;
	visit->has_begun = true;
	loads_seen = module->dlpi_adds;
	for (size_t i = 0; i < module->dlpi_phnum; i++) {
		if (module->dlpi_phdr[i].p_type == GT_PT_IMAGE) {
			connect(module, (const struct gt_image *)(module->dlpi_addr +
								  module->dlpi_phdr[i].p_vaddr));
			return 0;
		}
	}
	if (gt_settings()->patch && gt_settings()->output)
		patch_once(module, visit->patches);
	return 0;
}

static void visit_modules(void)
{
	struct visit visit = {.patches = !gt_this_thread.unobserved};
	int saved_errno = errno, cancel_state;
	static uint64_t word;
	/* Patching a library would otherwise count as the own time of the function that loads it.
	 */
	bool is_in_function = visit.patches && gt_settings()->patch && !gt_settings()->hosttrace &&
			      gt_first_shadow && gt_first_shadow->depth;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	if (is_in_function)
		gt_function_enter_named("(gputape: patching)", &word, (uintptr_t)&visit, false);
	gt_unobserved_begin();
	dl_iterate_phdr(visit_module, &visit);
	gt_unobserved_end();
	if (is_in_function)
		gt_function_leave((uintptr_t)&visit);
	pthread_setcancelstate(cancel_state, NULL);
	errno = saved_errno;
}

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define MAY_RUN_BEFORE_CONSTRUCTORS false
#else
#define MAY_RUN_BEFORE_CONSTRUCTORS true
#endif

static bool is_constructed;

/* The start-up code of every executable and library calls this, where it is defined, before any
 * constructor; it is how gprof begins. Interposing dlopen instead would come too late for those,
 * and would change which library the loader takes to be the caller. */
GT_EXPORT __attribute__((no_sanitize("address", "undefined", "thread"))) void __gmon_start__(void)
{
	if (!is_constructed && !(MAY_RUN_BEFORE_CONSTRUCTORS && environ))
		return;
	gt_bindings_module_starts(__builtin_return_address(0));
	visit_modules();
}

/* For a program that defines that function itself. */
__attribute__((constructor)) static void visit_first_modules(void)
{
	is_constructed = true;
	visit_modules();
}
