/* What is known about each kernel object, the address by which a packet names its kernel. */
#include "backends/hsa/trace/loaded.h"
#include "backends/hsa/trace/trace.h"
#include "base/hash.h"
#include "runtime/process.h"
#include "runtime/settings.h"

#include <pthread.h>
#include <stdlib.h>

#define DESCRIPTOR_SUFFIX ".kd"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct gt_map registers; /* By the hash of a kernel's name. */
static struct gt_map by_object;

static void create_reader(struct gt_call *call)
{
	struct gt_text file = {(const char *)call->args[0], call->args[1]};
	struct gt_hsa_code code = {0};
	struct gt_error ignored;

	if (!gt_call_proceed(call))
		return;
	if (gt_settings()->record)
		gt_hsa_loaded_add(((hsa_code_object_reader_t *)call->args[2])->handle, file);
	if (gt_hsa_code_read(&code, file, &ignored) == 0) {
		pthread_mutex_lock(&lock);
		for (size_t i = 0; i < code.kernels.count; i++) {
			const char *name = code.kernels.items[i].name;

			gt_map_set(&registers, gt_hash_string(name), 0,
				   code.kernels.items[i].registers);
		}
		pthread_mutex_unlock(&lock);
	}
	gt_hsa_code_finish(&code);
}

static void destroy_reader(struct gt_call *call)
{
	gt_hsa_loaded_remove(call->args[0]);
	gt_call_proceed(call);
}

static void learn(hsa_executable_symbol_t symbol, uint64_t object)
{
	const size_t suffix = strlen(DESCRIPTOR_SUFFIX);
	uint32_t length = 0;

	GT_HSA(hsa_executable_symbol_get_info)(symbol, HSA_EXECUTABLE_SYMBOL_INFO_NAME_LENGTH,
					       &length);
	struct gt_hsa_kernel_facts *kernel = calloc(1, sizeof(*kernel) + length + 1);

	if (!kernel)
		return;
	char *name = (char *)(kernel + 1);

	GT_HSA(hsa_executable_symbol_get_info)(symbol, HSA_EXECUTABLE_SYMBOL_INFO_NAME, name);
	length = strlen(name);
	if (length > suffix && strcmp(name + length - suffix, DESCRIPTOR_SUFFIX) == 0)
		name[length - suffix] = '\0';
	kernel->name = name;
	pthread_mutex_lock(&lock);
	kernel->registers = gt_map_get(&registers, gt_hash_string(name), 0);
	uint64_t *slot = gt_map_put(&by_object, object, 0);
	const struct gt_hsa_kernel_facts *earlier = slot ? (void *)*slot : NULL;

	/* One that is replaced stays, since another thread may hold its name. */
	if (!slot || (earlier && strcmp(earlier->name, name) == 0))
		free(kernel);
	else
		*slot = (uint64_t)kernel;
	pthread_mutex_unlock(&lock);
}

/* No packet can name a kernel whose object was not asked for here. */
static void get_symbol_info(struct gt_call *call)
{
	struct hsa_executable_symbol_get_info_args *args =
		GT_ARGS(hsa_executable_symbol_get_info, call);

	if (gt_call_proceed(call) && args->attribute == HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT)
		learn(args->executable_symbol, *(uint64_t *)args->value);
}

struct gt_hsa_kernel_facts gt_hsa_kernel_at(uint64_t object)
{
	pthread_mutex_lock(&lock);
	struct gt_hsa_kernel_facts *kernel = (void *)gt_map_get(&by_object, object, 0);

	if (kernel && !kernel->name_in_tape)
		kernel->name_in_tape = gt_process_string(kernel->name);
	struct gt_hsa_kernel_facts facts = kernel ? *kernel : (struct gt_hsa_kernel_facts){0};

	pthread_mutex_unlock(&lock);
	return facts;
}

const struct gt_hook gt_hsa_kernel_hooks[] = {
	{"hsa_code_object_reader_create_from_memory", create_reader},
	{"hsa_code_object_reader_destroy", destroy_reader},
	{"hsa_executable_symbol_get_info", get_symbol_info},
	{NULL, NULL},
};
