#include "backends/cuda/counters/measuring.h"

#include <cupti_pcsampling.h>
#include <pthread.h>
#include <stdlib.h>

#define LINE_SECTION ".debug_line"

struct cubin_copy {
	size_t size;
	char bytes[];
};

/* Modules arrive from inside any call, a launch that hooks.c has locked included. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct gt_map code_by_checksum;

void gt_cuda_lines_watch(CUpti_SubscriberHandle subscriber)
{
	__typeof__(cuptiEnableCallback) *enable = GT_CUPTI(cuptiEnableCallback);

	if (gt_sampling_wanted())
		enable(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_MODULE_LOADED);
}

void gt_cuda_lines_keep(const CUpti_ResourceData *resource)
{
	const CUpti_ModuleResourceData *module = resource->resourceDescriptor;
	CUpti_GetCubinCrcParams checksum = {CUpti_GetCubinCrcParamsSize, module->cubinSize,
					    module->pCubin, 0};

	if (!module->pCubin ||
	    !memmem(module->pCubin, module->cubinSize, LINE_SECTION, sizeof(LINE_SECTION)) ||
	    GT_CUPTI(cuptiGetCubinCrc)(&checksum) != CUPTI_SUCCESS)
		return;
	pthread_mutex_lock(&lock);
	uint64_t *slot = gt_map_put(&code_by_checksum, checksum.cubinCrc, 0);
	struct cubin_copy *code = slot && !*slot ? malloc(sizeof(*code) + module->cubinSize) : NULL;

	if (code) {
		code->size = module->cubinSize;
		memcpy(code->bytes, module->pCubin, code->size);
		*slot = (uint64_t)code;
	}
	pthread_mutex_unlock(&lock);
}

void gt_cuda_lines_locate(const struct gt_instruction *instruction, struct gt_buffer *file,
			  uint32_t *line)
{
	pthread_mutex_lock(&lock);
	const struct cubin_copy *code = (void *)gt_map_get(&code_by_checksum, instruction->code, 0);

	pthread_mutex_unlock(&lock);
	if (!code)
		return;
	CUpti_GetSassToSourceCorrelationParams place = {
		.size = CUpti_GetSassToSourceCorrelationParamsSize,
		.cubin = code->bytes,
		.cubinSize = code->size,
		.functionName = instruction->function,
		.pcOffset = instruction->offset,
	};

	if (GT_CUPTI(cuptiGetSassToSourceCorrelation)(&place) != CUPTI_SUCCESS)
		return;
	if (place.fileName && place.lineNumber) {
		if (*place.fileName != '/' && place.dirName && *place.dirName)
			gt_buffer_printf(file, "%s/", place.dirName);
		gt_buffer_text(file, place.fileName);
		*line = place.lineNumber;
	}
	free(place.fileName);
	free(place.dirName);
}
