/* PyTorch asks for its callbacks before each operator. If there are any, it copies the inputs and
 * takes a slower way, which costs more than all that we do. So we hear the question first, and
 * answer "none" where ours is the only one and would do nothing.
 *
 * The question does not name the operator. But each built-in one has its own function, into which
 * the dispatcher is inlined, so the return address does.
 *
 * The engine puts an operator round each backward node, and formats its name in a C++ stream. We
 * hear that operator being made and destroyed, tell it that no one listens, and name it ourselves.
 *
 * Autograd also sets its thread's own callbacks before and after each node, mostly from none to
 * none, and PyTorch then sorts everyone's by scope again. That is bypassed too. */
#include "frameworks/torch_bypass.h"

#include "base/mix.h"
#include "base/text.h"
#include "frameworks/torch_layout.h"
#include "runtime/bindings.h"
#include "runtime/process.h"
#include "runtime/symbols.h"

#include <dlfcn.h>

#define QUESTION "_ZN2at27getStepCallbacksUnlessEmptyENS_11RecordScopeE"
#define GET_OWN "_ZN2at24get_record_function_tls_Ev"
#define SET_OWN "_ZN2at24set_record_function_tls_ERKNS_17RecordFunctionTLSE"
#define OPERATORS_OWN_FUNCTION "_ZN2at4_ops"
#define ENGINES_LOOP "_ZN5torch8autograd6Engine11thread_main"
#define CONSTRUCT "_ZN2at14RecordFunctionC1ENS_11RecordScopeE"
#define DESTRUCT "_ZN2at14RecordFunctionD1Ev"
/* A few times the number of operators that a program uses, with their overloads. */
#define CALLER_SLOTS 2048
#define PROBE_LIMIT 16

/* at::StepCallbacks */
struct step_callbacks {
	const void **first;
	uint32_t count, capacity;
	const void *starts_and_ends[8];
	uint64_t thread, flags;
};

/* std::optional of that. */
struct answer {
	struct step_callbacks callbacks;
	bool is_present;
};

/* The first members of at::RecordFunction. */
struct record_function {
	const void *virtual_table;
	struct step_callbacks callbacks;
};

/* at::RecordFunctionTLS */
struct own_callbacks {
	const void *begin, *end, *room_end;
	bool are_enabled;
};

/* The place for the result is the first argument, as it is on x86-64 alone. */
typedef struct answer *question_fn(struct answer *result, uint8_t scope);

static struct {
	question_fn *real;
	const struct own_callbacks *(*get_own)(void);
	void (*set_own)(const struct own_callbacks *);
	void (*construct)(struct record_function *, uint8_t scope);
	void (*destruct)(struct record_function *);
	struct gt_torch_observer observer;
	const void *_Atomic engine; /* Where it makes its operator. */
	struct caller {
		const void *_Atomic address;
		_Atomic struct gt_torch_name name; /* 0 where the code serves many operators. */
	} callers[CALLER_SLOTS];
} bypass;

__thread struct gt_torch_caller gt_torch_caller;

/* Its slot, or else a free one. NULL when there is neither. */
static inline struct caller *find(const void *address)
{
	size_t home = gt_hash_mix(0, (uintptr_t)address);

	for (size_t i = 0; i < PROBE_LIMIT; i++) {
		struct caller *caller = &bypass.callers[(home + i) % CALLER_SLOTS];

		if (caller->address == address || !caller->address)
			return caller;
	}
	return NULL;
}

static inline bool are_only_ours(const struct step_callbacks *callbacks)
{
	return callbacks->first == callbacks->starts_and_ends && callbacks->count == 1 &&
	       callbacks->starts_and_ends[0] == bypass.observer.start;
}

static inline bool is_only_ours(const struct answer *answer)
{
	return answer->is_present && are_only_ours(&answer->callbacks);
}

static struct answer *answer(struct answer *result, uint8_t scope)
{
	const void *address = __builtin_return_address(0);
	const struct caller *caller = find(address);
	struct gt_torch_name name = {0};

	if (caller && caller->address == address)
		name = caller->name;
	bypass.real(result, scope);
	if (name.traits & GT_TORCH_BOOKKEEPING && is_only_ours(result) &&
	    bypass.observer.leaves_out(name.string))
		result->is_present = false;
	gt_torch_caller = result->is_present ? (struct gt_torch_caller){address, name}
					     : (struct gt_torch_caller){0};
	return result;
}

static void construct(struct record_function *function, uint8_t scope)
{
	const void *address = __builtin_return_address(0);

	bypass.construct(function, scope);
	gt_torch_caller = (struct gt_torch_caller){0};
	if (!are_only_ours(&function->callbacks))
		return;
	if (address != bypass.engine) {
		gt_torch_caller.address = address;
		return;
	}
	function->callbacks.count = 0;
	bypass.observer.begin_engine(function);
}

static void destruct(struct record_function *function)
{
	if (!function->callbacks.count)
		bypass.observer.end_engine(function);
	bypass.destruct(function);
}

static void set_own_callbacks(const struct own_callbacks *wanted)
{
	const struct own_callbacks *own = bypass.get_own();

	if (own->begin != own->end || wanted->begin != wanted->end ||
	    own->are_enabled != wanted->are_enabled)
		bypass.set_own(wanted);
}

/* The child's tape has other strings. */
static void forget_callers(void)
{
	memset(bypass.callers, 0, sizeof(bypass.callers));
}

/* An operator that PyTorch lets no one observe asks all the same, and leaves its address. */
static bool is_function_of(const char *symbol, const char *operator)
{
	const char *name = strrchr(operator, ':');

	if (!name || !gt_starts_with(symbol, OPERATORS_OWN_FUNCTION))
		return false;
	symbol += strlen(OPERATORS_OWN_FUNCTION);
	return gt_starts_with(symbol + strspn(symbol, "0123456789"), name + 1);
}

void gt_torch_bypass_learn(const void *address, struct gt_torch_name name, const char *text)
{
	const void *none = NULL;
	struct caller *caller = find(address);
	Dl_info symbol;

	if (!caller || caller->address ||
	    !atomic_compare_exchange_strong(&caller->address, &none, address))
		return;
	gt_process_on_fork(forget_callers);
	if (!dladdr(address, &symbol) || !symbol.dli_sname)
		return;
	if (name.traits & GT_TORCH_ATEN && is_function_of(symbol.dli_sname, text))
		caller->name = name;
	if (name.traits & GT_TORCH_ENGINE && gt_starts_with(symbol.dli_sname, ENGINES_LOOP))
		bypass.engine = address;
}

/* With another's callbacks in place already, it cannot be told. */
static bool has_known_layout(void)
{
	union {
		struct answer known;
		char room[4 * sizeof(struct answer)];
	} ours = {0}, none = {.known.is_present = true};

	return is_only_ours(bypass.real(&ours.known, GT_SCOPE_FUNCTION)) &&
	       !bypass.real(&none.known, GT_SCOPE_UNUSED)->is_present;
}

static bool has_known_own_callbacks(void (*enable)(bool))
{
	const struct own_callbacks *own = bypass.get_own();

	enable(false);
	bool was_disabled = !own->are_enabled;

	enable(true);
	return was_disabled && own->are_enabled && own->begin == own->end;
}

void gt_torch_bypass_start(void *library, struct gt_torch_observer observer)
{
	void (*enable)(bool) = gt_dlsym_real(library, "_ZN2at20enableRecordFunctionEb");

#ifdef __x86_64__
	bypass.real = gt_dlsym_real(library, QUESTION);
#endif
	bypass.get_own = gt_dlsym_real(library, GET_OWN);
	bypass.set_own = gt_dlsym_real(library, SET_OWN);
	bypass.construct = gt_dlsym_real(library, CONSTRUCT);
	bypass.destruct = gt_dlsym_real(library, DESTRUCT);
	bypass.observer = observer;
	if (!bypass.real || !has_known_layout())
		return;
	gt_bindings_redirect(bypass.real, QUESTION, answer);
	if (bypass.construct && bypass.destruct) {
		gt_bindings_redirect(bypass.destruct, DESTRUCT, destruct);
		gt_bindings_redirect(bypass.construct, CONSTRUCT, construct);
	}
	if (enable && bypass.get_own && bypass.set_own && has_known_own_callbacks(enable))
		gt_bindings_redirect(bypass.set_own, SET_OWN, set_own_callbacks);
}
