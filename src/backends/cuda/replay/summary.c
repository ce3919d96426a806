/* Hashes memory where it is, and finds the pointers in it, so that checking a kernel's results does
 * not take a copy of all that it can reach. */
#include "backends/cuda/replay/state.h"

#define BLOCK_SIZE 256
#define WORDS_PER_THREAD 16
#define BLOCK_LIMIT 512

/* Adds up a mix of each word and its index. `out` is a struct gt_memory_summary. */
static const char program[] =
	".version 7.0\n"
	".target sm_60\n"
	".address_size 64\n"
	".visible .entry gputape_summarize(.param .u64 base_, .param .u64 words_, .param .u64 "
	"low_,\n"
	"	.param .u64 span_, .param .u64 limit_, .param .u64 out_)\n"
	"{\n"
	"	.reg .u64 base, words, low, span, limit, out, i, stride, sum, word, x, y;\n"
	"	.reg .u32 block, size, thread, blocks;\n"
	"	.reg .pred p;\n"
	"	ld.param.u64 base, [base_]; ld.param.u64 words, [words_];\n"
	"	ld.param.u64 low, [low_]; ld.param.u64 span, [span_];\n"
	"	ld.param.u64 limit, [limit_]; ld.param.u64 out, [out_];\n"
	"	mov.u32 block, %ctaid.x; mov.u32 size, %ntid.x;\n"
	"	mov.u32 thread, %tid.x; mov.u32 blocks, %nctaid.x;\n"
	"	cvt.u64.u32 i, thread; mad.wide.u32 i, block, size, i;\n"
	"	mul.wide.u32 stride, blocks, size; mov.u64 sum, 0;\n"
	"next:\n"
	"	setp.ge.u64 p, i, words; @p bra done;\n"
	"	mad.lo.u64 x, i, 8, base; ld.global.u64 word, [x];\n"
	"	mad.lo.u64 x, i, 0x9e3779b97f4a7c15, word;\n"
	"	shr.u64 y, x, 30; xor.b64 x, x, y; mul.lo.u64 x, x, 0xbf58476d1ce4e5b9;\n"
	"	shr.u64 y, x, 27; xor.b64 x, x, y; mul.lo.u64 x, x, 0x94d049bb133111eb;\n"
	"	shr.u64 y, x, 31; xor.b64 x, x, y; add.u64 sum, sum, x;\n"
	"	add.u64 i, i, stride;\n"
	"	sub.u64 x, word, low; setp.ge.u64 p, x, span; @p bra next;\n"
	"	atom.global.add.u64 x, [out + 8], 1; setp.ge.u64 p, x, limit; @p bra next;\n"
	"	mad.lo.u64 x, x, 8, out; st.global.u64 [x + 16], word; bra next;\n"
	"done:\n"
	"	red.global.add.u64 [out], sum;\n"
	"}\n";

static int prepare(CUfunction *function, CUdeviceptr *result, struct gt_error *err)
{
	CUmodule module;

	GT_TRY(GT_CU(cuModuleLoadData, &module, program));
	GT_TRY(GT_CU(cuMemAlloc_v2, result, sizeof(struct gt_memory_summary)));
	return GT_CU(cuModuleGetFunction, function, module, "gputape_summarize");
}

int gt_cuda_summarize(void *state, struct gt_range range, struct gt_range pointers,
		      struct gt_memory_summary *summary, struct gt_error *err)
{
	struct gt_cuda_replay *replay = state;
	uint64_t base = gt_relocate(&replay->relocations, range.address), words = range.size / 8,
		 limit = GT_COUNT_OF(summary->pointers);
	struct gt_replay_stream stream;

	GT_TRY(gt_replay_use_stream(state, GT_STREAM_HOST, range.address, &stream, err));
	__auto_type summarizer = &replay->summarizers[stream.device - replay->streams.devices];
	uint64_t blocks = GT_MIN(words / BLOCK_SIZE / WORDS_PER_THREAD + 1, BLOCK_LIMIT);
	CUlaunchConfig config = {blocks, 1, 1, BLOCK_SIZE, 1, 1, .hStream = stream.handle};
	void *params[] = {&base,	  &words, &pointers.address,
			  &pointers.size, &limit, &summarizer->result};

	if (!summarizer->function)
		GT_TRY(prepare(&summarizer->function, &summarizer->result, err));
	GT_TRY(GT_CU(cuMemsetD8Async, summarizer->result, 0,
		     offsetof(struct gt_memory_summary, pointers), stream.handle));
	GT_TRY(GT_CU(cuLaunchKernelEx, &config, summarizer->function, params, NULL));
	GT_TRY(GT_CU(cuMemcpyDtoHAsync_v2, summary, summarizer->result, sizeof(*summary),
		     stream.handle));
	return GT_CU(cuStreamSynchronize, stream.handle);
}
