/* A second opinion that shares no code with gputape: with CUDA_INJECTION64_PATH naming this
 * library, a program prints at exit how many kernels CUPTI saw and their total time. */
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cupti.h>

static std::atomic<unsigned long long> kernels, total_ns;

static void lend(uint8_t **buffer, size_t *size, size_t *limit)
{
	*size = 8 << 20;
	*limit = 0;
	*buffer = (uint8_t *)malloc(*size);
}

static void count(CUcontext, uint32_t, uint8_t *buffer, size_t, size_t used)
{
	for (CUpti_Activity *record = nullptr;
	     cuptiActivityGetNextRecord(buffer, used, &record) == CUPTI_SUCCESS;) {
		auto kernel = (CUpti_ActivityKernel10 *)record;

		if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
			kernels++;
			total_ns += kernel->end - kernel->start;
		}
	}
	free(buffer);
}

extern "C" int InitializeInjection()
{
	cuptiActivityRegisterCallbacks(lend, count);
	cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
	atexit([] {
		cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
		fprintf(stderr, "counted %llu kernels in %llu ns\n", kernels.load(),
			total_ns.load());
	});
	return 1;
}
