/* The kernels and variables of each module. A forked child keeps them, as HIP does. */
#include "backends/hip/trace/launch.h"
#include "backends/hip/trace/trace.h"
#include "base/map.h"

#include <pthread.h>
#include <stdlib.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct gt_map by_handle, by_module;

static const struct gt_hip_symbol *find(const struct gt_map *map, const void *key)
{
	pthread_mutex_lock(&lock);
	const struct gt_hip_symbol *symbol = (const void *)gt_map_get(map, (uint64_t)key, 0);

	pthread_mutex_unlock(&lock);
	return symbol;
}

const struct gt_hip_symbol *gt_hip_symbol(const void *handle)
{
	return find(&by_handle, handle);
}

const struct gt_hip_symbol *gt_hip_symbols_of(const void *module)
{
	return find(&by_module, module);
}

/* A registered name is in the library that holds the module, and lasts as long. */
static void add(struct gt_hip_symbol symbol, bool copy_name)
{
	size_t name_size = copy_name ? strlen(symbol.name) + 1 : 0;

	pthread_mutex_lock(&lock);
	/* Like HIP, keep the first of the copies that a template has in several modules. */
	bool is_new = symbol.name && !gt_map_find(&by_handle, (uint64_t)symbol.handle, 0);
	uint64_t *first = is_new ? gt_map_put(&by_module, (uint64_t)symbol.module, 0) : NULL;
	struct gt_hip_symbol *kept = first ? malloc(sizeof(*kept) + name_size) : NULL;

	if (kept) {
		*kept = symbol;
		if (copy_name)
			kept->name = memcpy(kept + 1, symbol.name, name_size);
		kept->next = (struct gt_hip_symbol *)*first;
		*first = (uint64_t)kept;
		gt_map_set(&by_handle, (uint64_t)symbol.handle, 0, (uint64_t)kept);
	}
	pthread_mutex_unlock(&lock);
}

static void register_function(struct gt_call *call)
{
	struct __hipRegisterFunction_args *args = GT_ARGS(__hipRegisterFunction, call);

	gt_call_proceed(call);
	add((struct gt_hip_symbol){args->hostFunction, args->modules, args->deviceName, 0,
				   GT_HIP_KERNEL, NULL},
	    false);
}

static void register_variable(struct gt_call *call)
{
	struct __hipRegisterVar_args *args = GT_ARGS(__hipRegisterVar, call);

	gt_call_proceed(call);
	add((struct gt_hip_symbol){args->var, args->modules, args->deviceVar, args->size,
				   GT_HIP_VARIABLE, NULL},
	    false);
}

static void register_managed(struct gt_call *call)
{
	struct __hipRegisterManagedVar_args *args = GT_ARGS(__hipRegisterManagedVar, call);

	gt_call_proceed(call);
	add((struct gt_hip_symbol){args->pointer, args->modules, args->name, args->size,
				   GT_HIP_MANAGED_VARIABLE, NULL},
	    false);
}

static void get_function(struct gt_call *call)
{
	struct hipModuleGetFunction_args *args = GT_ARGS(hipModuleGetFunction, call);

	if (gt_call_proceed(call))
		add((struct gt_hip_symbol){*args->function, args->module, args->kname, 0,
					   GT_HIP_KERNEL, NULL},
		    true);
}

static void get_function_of_stub(struct gt_call *call)
{
	const struct gt_hip_symbol *stub = gt_hip_symbol((const void *)call->args[1]);

	if (gt_call_proceed(call) && stub)
		add((struct gt_hip_symbol){*(void **)call->args[0], stub->module, stub->name, 0,
					   GT_HIP_KERNEL, NULL},
		    false);
}

static void unload(struct gt_call *call)
{
	pthread_mutex_lock(&lock);
	struct gt_hip_symbol *symbol = (void *)gt_map_get(&by_module, call->args[0], 0), *next;

	gt_map_remove(&by_module, call->args[0], 0);
	for (; symbol; symbol = next) {
		next = symbol->next;
		gt_map_remove(&by_handle, (uint64_t)symbol->handle, 0);
		free(symbol);
	}
	pthread_mutex_unlock(&lock);
	gt_call_proceed(call);
}

const struct gt_hook gt_hip_symbol_hooks[] = {
	{"__hipRegisterFunction", register_function},
	{"__hipRegisterVar", register_variable},
	{"__hipRegisterManagedVar", register_managed},
	{"__hipUnregisterFatBinary", unload},
	{"hipModuleGetFunction", get_function},
	{"hipGetFuncBySymbol", get_function_of_stub},
	{"hipModuleUnload", unload},
	{NULL, NULL},
};
