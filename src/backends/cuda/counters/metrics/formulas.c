#include "backends/cuda/counters/metrics/formulas.h"

#define OF_ELAPSED ".avg.pct_of_peak_sustained_elapsed"
#define PEAK ".sum.peak_sustained_elapsed.per_second"
#define EXECUTED(operation) "sm__sass_thread_inst_executed_op_" operation "_pred_on"
#define TENSOR(path) "sm__ops_path_tensor_" path

/* clang-format off */
#define FLOPS(type, width) {.terms = { \
	{(width), EXECUTED(type "add")}, {(width), EXECUTED(type "mul")}, {2 * (width), EXECUTED(type "fma")}}}

const struct gt_cuda_formula gt_cuda_formulas[GT_PORTABLE_COUNT] = {
	[GT_PORTABLE_duration] = {.terms = {{1, "gpu__time_duration"}}},
	[GT_PORTABLE_memory_read] = {.terms = {{1, "dram__bytes_read"}, {1, "dram__bytes_op_read"}}, .takes_first_only = true},
	[GT_PORTABLE_memory_written] = {.terms = {{1, "dram__bytes_write"}, {1, "dram__bytes_op_write"}}, .takes_first_only = true},
	[GT_PORTABLE_memory_bytes] = {.terms = {{1, "dram__bytes"}}},
	[GT_PORTABLE_memory_bandwidth] = {.terms = {{1, "dram__bytes.sum.per_second"}}},
	[GT_PORTABLE_memory_busy] = {.terms = {{1, "dram__bytes" OF_ELAPSED}}},
	[GT_PORTABLE_l1_hit_rate] = {.terms = {{1, "l1tex__t_sector_hit_rate"}}},
	[GT_PORTABLE_l2_hit_rate] = {.terms = {{1, "lts__t_sector_hit_rate"}}},
	[GT_PORTABLE_bank_conflicts] = {.terms = {{1, "l1tex__data_bank_conflicts_pipe_lsu_mem_shared"}}},
	[GT_PORTABLE_alu_busy] = {.terms = {{1, "sm__issue_active" OF_ELAPSED}}},
	[GT_PORTABLE_tensor_busy] = {.terms = {{1, "sm__pipe_tensor_cycles_active" OF_ELAPSED}}},
	[GT_PORTABLE_occupancy] = {.terms = {{1, "sm__warps_active.avg.pct_of_peak_sustained_active"}}},
	[GT_PORTABLE_lane_use] = {.terms = {{100.0 / 32, "smsp__thread_inst_executed_per_inst_executed.ratio"}}},
	[GT_PORTABLE_warps] = {.terms = {{1, "sm__warps_launched"}}},
	[GT_PORTABLE_instructions] = {.terms = {{1, "smsp__inst_executed"}}},
	[GT_PORTABLE_cycles] = {.terms = {{1, "sm__cycles_elapsed.max"}}},
	/* A half-precision instruction works on a pair. */
	[GT_PORTABLE_flops_fp16] = FLOPS("h", 2),
	[GT_PORTABLE_flops_fp32] = FLOPS("f", 1),
	[GT_PORTABLE_flops_fp64] = FLOPS("d", 1),
	/* No chip has both a whole and its parts. */
	[GT_PORTABLE_flops_tensor] = {.terms = {
		{1, TENSOR("src_fp16")}, {1, TENSOR("src_fp16_dst_fp16")}, {1, TENSOR("src_fp16_dst_fp32")},
		{1, TENSOR("src_fp16_bf16_tf32_dst_fp32")}, {1, TENSOR("src_bf16_dst_fp32")},
		{1, TENSOR("src_tf32_dst_fp32")}, {1, TENSOR("src_fp64")},
		{1, TENSOR("src_fp8")}, {1, TENSOR("src_fp8_dst_fp16")}, {1, TENSOR("src_fp8_dst_fp32")},
		{1, TENSOR("src_fp4_fp6_fp8_dst_fp16")}, {1, TENSOR("src_fp4_fp6_fp8_dst_fp32")}}},
	[GT_PORTABLE_peak_bandwidth] = {.terms = {{1, "dram__bytes" PEAK}}},
	[GT_PORTABLE_peak_fp32] = {.terms = {{2, EXECUTED("ffma") PEAK}}},
	[GT_PORTABLE_peak_fp64] = {.terms = {{2, EXECUTED("dfma") PEAK}}},
	[GT_PORTABLE_peak_tensor] = {.terms = {
		{1, TENSOR("op_utchmma_src_bf16_dst_fp32_sparsity_off") PEAK},
		{1, TENSOR("op_hgmma_src_bf16_dst_fp32_sparsity_off") PEAK},
		{1, TENSOR("op_hmma_src_bf16_dst_fp32_sparsity_off") PEAK},
		{1, TENSOR("src_bf16_dst_fp32_sparsity_off") PEAK},
		{1, TENSOR("src_fp16_dst_fp16") PEAK}}, .takes_first_only = true},
};
/* clang-format on */
