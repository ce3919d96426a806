/* NVTX 3 is compiled into each library that uses it. On first use every copy opens the library in
 * NVTX_INJECTION64_PATH and lets it fill in tables of functions. That interface is fixed, so it is
 * declared here and no toolkit is needed. */
#include "base/names.h"
#include "base/text.h"
#include "runtime/api.h"
#include "runtime/markers.h"
#include "runtime/process.h"

#include <pthread.h>
#include <wchar.h>

enum {
	CALLBACK_TABLE = 1,
	MODULE_CORE = 1,
	MODULE_DOMAINS = 5
};

enum {
	MESSAGE_NARROW = 1,
	MESSAGE_WIDE,
	MESSAGE_REGISTERED
};

struct attributes {
	uint16_t version, size;
	uint32_t category;
	int32_t colour_type;
	uint32_t colour;
	int32_t payload_type, reserved;
	uint64_t payload;
	int32_t message_type;
	const void *message;
};

struct callback_table {
	size_t size;
	int (*get_functions)(unsigned module, void ****slots, unsigned *count);
};

/* The handle of a domain or a registered string is its text, kept once for the process's life. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct gt_names handles;

static void unlock_in_child(void)
{
	pthread_mutex_init(&lock, NULL);
}

static const char *keep(const char *text)
{
	pthread_mutex_lock(&lock);
	gt_name name = text ? gt_names_add(&handles, text, strlen(text)) : 0;

	text = gt_names_get(&handles, name).bytes;
	pthread_mutex_unlock(&lock);
	return text;
}

static const char *narrow(const wchar_t *wide, struct gt_buffer *out)
{
	for (; wide && *wide; wide++)
		gt_text_code_point(out, *wide);
	return gt_buffer_string(out);
}

static const char *message_of(const struct attributes *event, struct gt_buffer *scratch)
{
	if (!event || event->size < sizeof(*event))
		return NULL;
	if (event->message_type == MESSAGE_WIDE)
		return narrow(event->message, scratch);
	return event->message_type == MESSAGE_NARROW || event->message_type == MESSAGE_REGISTERED
		       ? event->message
		       : NULL;
}

#define SCRATCH struct gt_buffer scratch __attribute__((cleanup(gt_buffer_finish))) = {0}

static uint64_t mark(uint32_t domain, const char *name)
{
	gt_marker_instant(domain, name);
	return 0;
}

/* An action comes in four forms, which differ in how they give the name. */
#define DEFINE_FORMS(form, action)                                                                 \
	static uint64_t form##_in_domain(const char *domain, const struct attributes *event)       \
	{                                                                                          \
		SCRATCH;                                                                           \
                                                                                                   \
		return action(gt_process_string(domain), message_of(event, &scratch));             \
	}                                                                                          \
	static uint64_t form##_attributes(const struct attributes *event)                          \
	{                                                                                          \
		return form##_in_domain(NULL, event);                                              \
	}                                                                                          \
	static uint64_t form##_narrow(const char *name)                                            \
	{                                                                                          \
		return action(0, name);                                                            \
	}                                                                                          \
	static uint64_t form##_wide(const wchar_t *name)                                           \
	{                                                                                          \
		SCRATCH;                                                                           \
                                                                                                   \
		return action(0, narrow(name, &scratch));                                          \
	}

DEFINE_FORMS(mark, mark)
DEFINE_FORMS(start, gt_marker_start)
DEFINE_FORMS(push, gt_marker_push)

static int pop_in_domain(const char *domain)
{
	return gt_marker_pop(gt_process_string(domain));
}

static int pop(void)
{
	return gt_marker_pop(0);
}

static void end_in_domain(const char *domain, uint64_t range)
{
	(void)domain;
	gt_marker_end(range);
}

static void name_thread(uint32_t thread, const char *name)
{
	/* Some programs pass a truncated pthread_t, and always their own. */
	gt_marker_name_thread(thread == (uint32_t)pthread_self() ? 0 : thread, name);
}

static void name_thread_wide(uint32_t thread, const wchar_t *name)
{
	SCRATCH;

	name_thread(thread, narrow(name, &scratch));
}

static const char *keep_wide(const wchar_t *text)
{
	SCRATCH;

	return keep(narrow(text, &scratch));
}

static const char *register_string(const char *domain, const char *text)
{
	(void)domain;
	return keep(text);
}

static const char *register_wide(const char *domain, const wchar_t *text)
{
	(void)domain;
	return keep_wide(text);
}

static void *const core_functions[] = {
	[1] = mark_attributes, mark_narrow, mark_wide,	   [4] = start_attributes,
	start_narrow,	       start_wide,  gt_marker_end, [8] = push_attributes,
	push_narrow,	       push_wide,   pop,	   [14] = name_thread,
	name_thread_wide,
};

static void *const domain_functions[] = {
	[1] = mark_in_domain,	start_in_domain, end_in_domain, push_in_domain, pop_in_domain,
	[10] = register_string, register_wide,	 keep,		keep_wide,
};

static bool install(const struct callback_table *table, unsigned module, void *const *functions,
		    size_t function_count)
{
	void ***slots;
	unsigned last;

	if (!table->get_functions(module, &slots, &last))
		return false;
	for (size_t id = 0; id < function_count && id <= last; id++)
		if (functions[id] && slots[id])
			*slots[id] = functions[id];
	return true;
}

GT_EXPORT int InitializeInjectionNvtx2(const void *(*get_table)(uint32_t id))
{
	const struct callback_table *table = get_table(CALLBACK_TABLE);

	gt_process_on_fork(unlock_in_child);
	return table && install(table, MODULE_CORE, core_functions, GT_COUNT_OF(core_functions)) &&
	       install(table, MODULE_DOMAINS, domain_functions, GT_COUNT_OF(domain_functions));
}
