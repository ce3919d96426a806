/* PyTorch calls these functions round every operator, on the operator's own thread and often
 * without the GIL. Each thread remembers the names and inputs that it has described, so a repeated
 * operator costs two hashes and no lock.
 *
 * Autograd numbers its nodes for each thread. A forward operator sees the number that its node will
 * get, and leaves its place in `forwards`; the backward one, on whichever thread, finds it there.
 */
#include "frameworks/torch.h"

#include "base/hash.h"
#include "base/text.h"
#include "frameworks/cache.h"
#include "frameworks/torch_bypass.h"
#include "frameworks/torch_inputs.h"
#include "frameworks/torch_optimizers.h"
#include "runtime/control/switch.h"
#include "runtime/markers.h"
#include "runtime/process.h"
#include "runtime/settings.h"
#include "runtime/symbols.h"
#include "stream/operator.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* In a larger graph, the oldest operators are no longer found. */
#define FORWARD_SLOTS (1u << 18)
#define FETCHED_AHEAD 4
#define FURTHER_NODE_LIMIT 8
#define NAME_LIMIT 4096
#define ATEN "aten::"
#define ENGINE "autograd::engine::evaluate_function"

/* These only make a tensor or a view, or else hand over to an operator that does the work. Inside
 * another of PyTorch's operators they say nothing about the program, and there they are half of
 * all. */
static const char *const bookkeeping[] = {
	"as_strided",	  "as_strided_",  "empty",	 "empty_strided",
	"empty_like",	  "resize_",	  "view",	 "_unsafe_view",
	"_reshape_alias", "transpose",	  "t",		 "expand",
	"squeeze",	  "unsqueeze",	  "select",	 "slice",
	"narrow",	  "permute",	  "alias",	 "detach",
	"result_type",	  "resolve_conj", "resolve_neg", "to",
	"reshape",	  "contiguous",	  NULL};

struct gt_torch_cache {
	struct gt_map names;	    /* With their traits. */
	struct gt_map engine_names; /* By the node's. */
	struct gt_map inputs;
	struct gt_map optimizers;
	uint32_t engine_name; /* Until its node has begun. */
	uint64_t thread;      /* PyTorch's number for it. */
	bool keeps_tensors;
};

static struct forward {
	int64_t sequence;
	uint32_t thread; /* 0 in a slot that is free. */
	uint32_t name, module, stack;
	bool is_bypassed; /* So autograd may not have been at work in it. */
} * _Atomic forwards;

static const char *(*name_of)(const void *function);
static bool (*is_async)(const void *function);
static uint64_t (*thread_number)(void);

void gt_torch_cache_destroy(struct gt_torch_cache *cache)
{
	if (!cache)
		return;
	gt_map_finish(&cache->names);
	gt_map_finish(&cache->engine_names);
	gt_map_finish(&cache->inputs);
	gt_map_finish(&cache->optimizers);
	free(cache);
}

/* The child's tape has other strings. */
static void forget_forwards(void)
{
	free(atomic_exchange(&forwards, NULL));
}

static __attribute__((noinline)) struct gt_torch_cache *create_cache(void)
{
	struct gt_torch_cache *cache = calloc(1, sizeof(*cache));
	struct forward *none = NULL,
		       *slots = forwards ? NULL : calloc(FORWARD_SLOTS, sizeof(*slots));

	gt_process_on_fork(forget_forwards);
	if (!atomic_compare_exchange_strong(&forwards, &none, slots))
		free(slots);
	if (!gt_torch_layout.inputs)
		gt_process_note(GT_NOTE_WARNING,
				"operators have only their names, without shapes, types or the "
				"lines of the backward pass: this build of PyTorch keeps them in a "
				"way that is not known, or a sandbox forbids process_vm_readv");
	if (cache) {
		cache->thread = thread_number ? thread_number() : 0;
		cache->engine_name = gt_process_string(ENGINE);
		cache->keeps_tensors = gt_settings()->record;
	}
	return cache;
}

static __attribute__((noinline)) uint64_t describe_name(const char *name, size_t size)
{
	uint32_t traits = gt_starts_with(name, ATEN) ? GT_TORCH_ATEN : 0;

	for (size_t i = 0; !gt_settings()->all_calls && bookkeeping[i]; i++)
		traits |=
			strcmp(traits & GT_TORCH_ATEN ? name + strlen(ATEN) : name, bookkeeping[i])
				? 0
				: GT_TORCH_BOOKKEEPING;
	if (strstr(name, "conv") || strstr(name, "attention"))
		traits |= GT_TORCH_NEEDS_VALUES;
	if (gt_starts_with(name, "aten::empty") || gt_starts_with(name, "aten::new_empty") ||
	    !strcmp(name, "aten::resize_"))
		traits |= GT_TORCH_ONLY_ALLOCATES;
	if (gt_starts_with(name, ENGINE))
		traits |= GT_TORCH_ENGINE;
	return gt_cache_pair(gt_tape_writer_string(gt_process_tape(), name, size), traits);
}

static struct gt_torch_name find_name(struct gt_torch_cache *cache, const void *function,
				      const void *caller)
{
	const char *name = name_of(function);
	size_t size = strnlen(name, NAME_LIMIT);
	uint64_t *known = gt_cache_slot(&cache->names, gt_hash(name, size), size);

	if (GT_UNLIKELY(known && !*known))
		*known = describe_name(name, size);
	if (!known)
		return (struct gt_torch_name){0};
	struct gt_torch_name found = {gt_cache_first(*known), gt_cache_second(*known)};

	if (caller && found.traits & (GT_TORCH_ATEN | GT_TORCH_ENGINE))
		gt_torch_bypass_learn(caller, found, name);
	return found;
}

static inline struct gt_operators *operators_of_thread(void)
{
	struct gt_operators *operators = gt_operators_of_thread();

	if (!operators || GT_UNLIKELY(!operators->torch && !(operators->torch = create_cache())))
		return NULL;
	return operators;
}

static inline void add_inputs(struct gt_torch_cache *cache, const struct gt_torch_inputs *inputs,
			      bool with_values, struct gt_operator_label *label)
{
	uint64_t *known = gt_cache_slot(&cache->inputs, gt_torch_inputs_hash(inputs, false), false);

	if (GT_UNLIKELY(!known))
		return;
	if (GT_UNLIKELY(!*known))
		*known = gt_cache_pair(gt_torch_dims_store(inputs), gt_torch_types_store(inputs));
	label->dims = gt_cache_first(*known);
	label->types = gt_cache_second(*known);
	known = with_values
			? gt_cache_slot(&cache->inputs, gt_torch_inputs_hash(inputs, true), true)
			: NULL;
	if (known && !*known)
		*known = gt_cache_pair(gt_torch_values_store(inputs), 0);
	label->values = known ? gt_cache_first(*known) : 0;
}

static inline struct forward *forward_slot(uint64_t thread, int64_t sequence)
{
	struct forward *slots = atomic_load_explicit(&forwards, memory_order_acquire);

	return slots && thread ? &slots[(thread * 0x9e3779b1u + (uint64_t)sequence) % FORWARD_SLOTS]
			       : NULL;
}

/* Several operators may see one number. The last of them makes the node. */
static inline void leave_forward(uint64_t thread, int64_t sequence, uint32_t name,
				 const struct gt_operator_label *place, bool is_bypassed)
{
	struct forward *slot = forward_slot(thread, sequence);

	if (!slot)
		return;
	*slot = (struct forward){sequence,	(uint32_t)thread, name,
				 place->module, place->stack,	  is_bypassed};
	gt_prefetch_for_writing(forward_slot(thread, sequence + FETCHED_AHEAD));
}

static inline const struct forward *find_forward(uint64_t thread, int64_t sequence)
{
	const struct forward *slot = forward_slot(thread, sequence);

	return slot && slot->thread == thread && slot->sequence == sequence ? slot : NULL;
}

/* A change to a view makes more nodes than one, with numbers that no operator sees. Autograd is off
 * inside an operator that has made its own node, so one that was bypassed there made none. */
static inline void claim_further_nodes(uint64_t thread, const struct gt_operator *ended)
{
	int64_t next = gt_torch_layout.next_sequence();
	int64_t sequence = GT_MAX(ended->sequence + 1, next - FURTHER_NODE_LIMIT);
	const struct forward *own = sequence < next ? find_forward(thread, ended->sequence) : NULL;
	bool made_node = own && own->name == ended->label.name;

	for (; sequence < next; sequence++) {
		const struct forward *claimed = find_forward(thread, sequence);

		if (!claimed || (claimed->is_bypassed && made_node))
			leave_forward(thread, sequence, ended->label.name, &ended->label, false);
	}
}

static void begin_engine(const void *function)
{
	GT_DEFER_SIGNALS;
	struct gt_operators *operators = operators_of_thread();

	if (operators)
		gt_operator_begin(operators, (uintptr_t)function, operators->torch->engine_name);
}

static void end_engine(const void *function)
{
	GT_DEFER_SIGNALS;

	gt_operator_end((uintptr_t)function);
}

static void name_engine(struct gt_operators *operators, struct gt_operator *engine,
			const void *node_function, uint32_t node_name)
{
	uint64_t *known = gt_cache_slot(&operators->torch->engine_names, node_name, 0);
	struct gt_buffer text = {0};

	if (GT_UNLIKELY(known && !*known)) {
		gt_buffer_printf(&text, ENGINE ": %.*s", NAME_LIMIT, name_of(node_function));
		*known = gt_cache_pair(gt_label_store(&text), 0);
	}
	if (known && gt_cache_first(*known))
		gt_operator_rename(operators, engine, gt_cache_first(*known));
}

static void take_place(struct gt_operator *backward, const struct forward *forward)
{
	backward->label.module = forward->module;
	backward->label.stack = forward->stack;
	backward->forward = forward->name;
}

/* The engine's operator round a node also adds up the node's gradients, and has no number. */
static void tie_to_forward(struct gt_operators *operators, const void *function)
{
	struct gt_operator *node = gt_operator_innermost(operators);
	struct gt_operator *engine = operators->open.count > 1 && !node[-1].label.dims &&
						     node[-1].position == node->position
					     ? node - 1
					     : NULL;

	memcpy(&node->forward_thread, (const char *)function + gt_torch_layout.forward_thread,
	       sizeof(node->forward_thread));
	const struct forward *slot = find_forward(node->forward_thread, node->sequence);

	if (!slot)
		return;
	__builtin_prefetch(forward_slot(node->forward_thread, node->sequence - FETCHED_AHEAD));
	take_place(node, slot);
	if (engine)
		take_place(engine, slot);
}

static inline bool hides_bookkeeping(const struct gt_operator *outer)
{
	return outer && outer->is_built_in && outer->position == gt_python_position();
}

static bool is_bypassed(uint32_t name)
{
	GT_DEFER_SIGNALS;
	const struct gt_operators *operators = gt_own_operators;
	const struct gt_operator *outer = operators ? gt_operator_innermost(operators) : NULL;

	if (!hides_bookkeeping(outer))
		return false;
	leave_forward(operators->torch->thread, gt_torch_layout.next_sequence(), name,
		      &outer->label, true);
	return true;
}

static inline __attribute__((always_inline)) void begin(const void *function, bool is_backward)
{
	static const struct gt_torch_inputs unknown = {GT_NO_SEQUENCE, NULL, 0};
	struct gt_torch_caller caller = gt_torch_bypass_take_caller();
	struct gt_operators *operators = operators_of_thread();

	if (!operators)
		return;
	struct gt_torch_cache *cache = operators->torch;
	const struct gt_torch_inputs *inputs =
		gt_torch_layout.inputs
			? (const void *)((const char *)function + gt_torch_layout.inputs)
			: &unknown;
	struct gt_operator *outer = gt_operator_innermost(operators);
	struct gt_torch_name known =
		caller.name.string ? caller.name : find_name(cache, function, caller.address);
	uint32_t name = known.string, traits = known.traits;

	if (is_backward && outer && outer->label.name == cache->engine_name)
		name_engine(operators, outer, function, name);
	if (traits & GT_TORCH_BOOKKEEPING && hides_bookkeeping(outer)) {
		if (inputs->sequence >= 0)
			leave_forward(cache->thread, inputs->sequence, name, &outer->label, false);
		return;
	}
	/* One that ends on another thread would stay open on this one. */
	if (!(traits & GT_TORCH_ATEN) && is_async && is_async(function))
		return;
	struct gt_operator *added = gt_operator_begin(operators, (uintptr_t)function, name);

	if (!added)
		return;
	added->is_built_in = traits & GT_TORCH_ATEN || is_backward;
	added->only_allocates = traits & GT_TORCH_ONLY_ALLOCATES;
	if (inputs->count)
		add_inputs(cache, inputs, traits & GT_TORCH_NEEDS_VALUES, &added->label);
	if (cache->keeps_tensors && !(traits & GT_TORCH_BOOKKEEPING))
		gt_torch_inputs_add_tensors(inputs, operators);
	if (inputs->sequence < 0)
		return;
	added->sequence = inputs->sequence;
	if (is_backward)
		tie_to_forward(operators, function);
	else
		leave_forward(cache->thread, inputs->sequence, name, &added->label, false);
}

static void **begin_forward(void **context, const void *function)
{
	GT_DEFER_SIGNALS;

	begin(function, false);
	*context = NULL;
	return context;
}

static void **begin_backward(void **context, const void *function)
{
	GT_DEFER_SIGNALS;

	begin(function, true);
	*context = NULL;
	return context;
}

static void end(const void *function, void *context)
{
	GT_DEFER_SIGNALS;
	const struct gt_operators *operators = gt_own_operators;
	const struct gt_operator *ended = operators ? gt_operator_innermost(operators) : NULL;

	(void)context;
	if (ended && ended->key == (uintptr_t)function && ended->sequence >= 0 &&
	    !ended->forward_thread)
		claim_further_nodes(operators->torch->thread, ended);
	gt_operator_end((uintptr_t)function);
}

/* An at::ObserverContext, which PyTorch deletes through its table of virtual functions. The range
 * of a record_function needs one, since it may end in any order and on any thread. */
struct annotation {
	void (*const *destructors)(struct annotation *);
	int64_t start, thread;
	struct gt_tape_writer *tape; /* A forked child has another. */
};

static void destroy_annotation(struct annotation *annotation)
{
	free(annotation);
}

static void **begin_annotation(void **context, const void *function)
{
	static void (*const destructors[])(struct annotation *) = {NULL, destroy_annotation};
	GT_DEFER_SIGNALS;
	struct annotation *annotation =
		gt_operators_of_thread() && gt_tracing_on() ? malloc(sizeof(*annotation)) : NULL;

	(void)function;
	if (annotation)
		*annotation = (struct annotation){destructors, gt_now(), gt_this_thread.id,
						  gt_process_tape()};
	*context = annotation;
	return context;
}

static void end_annotation(const void *function, void *context)
{
	const struct annotation *annotation = context;
	GT_DEFER_SIGNALS;
	struct gt_operators *operators = annotation ? gt_operators_of_thread() : NULL;

	if (!operators || annotation->tape != gt_process_tape())
		return;
	const char *name = name_of(function);
	uint64_t number = operators->torch
				  ? gt_torch_optimizer_number(&operators->torch->optimizers, name)
				  : 0;
	char numbered[256];

	if (number > 1)
		snprintf(numbered, sizeof(numbered), "%.200s (%" PRIu64 ")", name, number);
	gt_marker_add(gt_process_string(GT_CATEGORY_ANNOTATION), number > 1 ? numbered : name,
		      annotation->start, annotation->thread, is_async && is_async(function));
}

GT_TORCH_START(begin_forward);
GT_TORCH_START(begin_backward);
GT_TORCH_START(begin_annotation);

static void add_callbacks(void *library)
{
	uint64_t (*add)(struct gt_torch_callback) =
		gt_dlsym_real(library, "_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE");

	name_of = gt_dlsym_real(library, "_ZNK2at14RecordFunction4nameEv");
	is_async = gt_dlsym_real(library, "_ZNK2at14RecordFunction7isAsyncEv");
	thread_number = gt_dlsym_real(library, "_ZN2at14RecordFunction15currentThreadIdEv");
	/* Before that function came, in 1.12, a callback had other members. */
	if (!add || !name_of ||
	    !gt_dlsym_real(library, "_ZN2at16getStepCallbacksENS_11RecordScopeE")) {
		gt_process_note(GT_NOTE_WARNING,
				"operators are missing: this build of PyTorch has no "
				"callbacks of a kind that is known");
		return;
	}
	if (!gt_torch_layout_find(library, add, &gt_torch_layout))
		gt_torch_layout.inputs = 0;
	bool has_inputs = gt_torch_layout.inputs;

	add((struct gt_torch_callback){begin_forward_entry,
				       end,
				       1,
				       {[GT_SCOPE_FUNCTION] = true, [GT_SCOPE_SCRIPT] = true},
				       .needs_inputs = has_inputs});
	add((struct gt_torch_callback){begin_backward_entry,
				       end,
				       1,
				       {[GT_SCOPE_BACKWARD] = true},
				       .needs_inputs = has_inputs});
	add((struct gt_torch_callback){begin_annotation_entry, end_annotation, 1,
				       .scopes[GT_SCOPE_USER] = true});
	if (has_inputs && !gt_settings()->all_calls)
		gt_torch_bypass_start(library,
				      (struct gt_torch_observer){begin_forward_entry, is_bypassed,
								 begin_engine, end_engine});
}

void gt_torch_attach(void)
{
	static atomic_bool is_attached;
	int saved_errno = errno;
	void *library = is_attached ? NULL : gt_library_loaded("libtorch_cpu");

	if (library && !atomic_exchange(&is_attached, true)) {
		gt_unobserved_begin();
		add_callbacks(library);
		gt_unobserved_end();
	}
	errno = saved_errno;
}
