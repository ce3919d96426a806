/* The signs, in Chrome JSON, that its writer dropped events. */
#include "import/chrome/chrome.h"

#include <inttypes.h>

/* XLA's converter has had both. Like ONNX Runtime, it truncates silently. */
#define XLA_CAP 1000000
#define XLA_LATER_CAP 5000000
#define ONNX_CAP 1000000

static bool counts_loss(struct gt_json_member counter)
{
	static const char *const names[] = {"chunks_discarded",
					    "chunks_overwritten",
					    "abi_violations",
					    "patches_failed",
					    "*_packet_loss",
					    "packet_skipped_seq_needs_incremental_state_invalid",
					    "traced_final_flush_failed",
					    "ftrace_cpu_has_data_loss"};

	for (size_t i = 0; i < GT_COUNT_OF(names); i++)
		if (gt_span_matches(counter.key.text, names[i]))
			return gt_json_integer(counter.value, 0) > 0;
	return false;
}

static void read_counters(struct gt_import *import, struct gt_json_value object)
{
	struct gt_json json = gt_json_inside(object, GT_JSON_OBJECT);

	for (struct gt_json_member counter; gt_json_member(&json, &counter);)
		if (counts_loss(counter)) {
			gt_import_damage(import, "Perfetto, which recorded it, lost events; use a "
						 "larger buffer");
			return;
		}
}

void gt_chrome_loss_counters(struct gt_import *import, struct gt_json_value statistics)
{
	struct gt_json buffers =
		gt_json_inside(gt_json_get(statistics, "traced_buf"), GT_JSON_ARRAY);

	read_counters(import, statistics);
	for (struct gt_json_value buffer; gt_json_item(&buffers, &buffer);)
		read_counters(import, buffer);
}

void gt_chrome_check_caps(struct gt_chrome *chrome)
{
	if (chrome->xla_events == XLA_CAP || chrome->xla_events == XLA_LATER_CAP)
		gt_import_damage(chrome->import,
				 "it has exactly %" PRIu64 " events, the cap at which JAX and "
				 "TensorFlow cut their JSON short; give the .xplane.pb beside it",
				 chrome->xla_events);
	if (chrome->onnx_events == ONNX_CAP)
		gt_import_damage(
			chrome->import,
			"it has exactly %d host events, the cap at which ONNX Runtime stops "
			"recording; profile fewer runs",
			ONNX_CAP);
}
