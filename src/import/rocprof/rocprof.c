#include "import/rocprof/rocprof.h"

static bool has(struct gt_text domain, const char *word)
{
	size_t size = strlen(word);

	/* rocprofiler-systems writes the same domains in lower case. */
	for (size_t i = 0; i + size <= domain.size; i++)
		if ((domain.bytes[i] & ~0x20) == (word[0] & ~0x20) &&
		    !strncasecmp(domain.bytes + i, word, size))
			return true;
	return false;
}

static enum gt_event_kind kind_of(struct gt_text domain)
{
	if (has(domain, "KERNEL_DISPATCH"))
		return GT_EVENT_KERNEL;
	if (has(domain, "MEMORY_COPY"))
		return GT_EVENT_COPY;
	if (has(domain, "MARKER_CORE") || has(domain, "MARKER_API"))
		return GT_EVENT_MARKER;
	if (has(domain, "_API"))
		return GT_EVENT_CALL;
	return has(domain, "MEMORY") || has(domain, "KFD") ? GT_EVENT_OTHER : GT_EVENT_FUNCTION;
}

void gt_rocprof_classify(struct gt_import *import, struct gt_text domain, struct gt_event *event)
{
	event->kind = kind_of(domain);
	if (gt_event_is_gpu_work(event))
		event->flags |= GT_EVENT_ON_DEVICE;
	else
		event->category = gt_import_name(import, domain);
}

gt_name gt_rocprof_kernel_name(struct gt_import *import, struct gt_text name)
{
	static const char *const suffixes[] = {".kd", " [clone .kd]"};

	for (size_t i = 0; i < GT_COUNT_OF(suffixes); i++)
		if (gt_span_ends(name, suffixes[i]))
			name.size -= strlen(suffixes[i]);
	return gt_import_name(import, name);
}

int gt_rocprof_emit(struct gt_conventions *conventions, struct gt_event *event)
{
	if (event->kind == GT_EVENT_MARKER && !event->duration)
		event->flags |= GT_EVENT_INSTANT;
	if (event->kind != GT_EVENT_CALL && !gt_event_is_gpu_work(event))
		event->correlation = 0;
	if (event->flags & GT_EVENT_ON_DEVICE)
		event->thread = 0;
	gt_conventions_apply_name(conventions, event);
	return gt_import_emit(conventions->import, event);
}
