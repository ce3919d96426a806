#include "import/io/json_stream.h"

#include <inttypes.h>
#include <stdio.h>

/* Holding this much first means that few pieces are parsed twice. */
#define USUAL_PIECE 4096

static bool stop(struct gt_json_stream *stream, enum gt_json_fault fault, const char *place)
{
	stream->fault = fault;
	stream->fault_offset = gt_window_offset(stream->window, place);
	return false;
}

static bool fill(struct gt_json_stream *stream, size_t wanted)
{
	if (GT_UNLIKELY(stream->fault))
		return false;
	return gt_window_fill(stream->window, wanted, stream->err) == 0 ||
	       stop(stream, GT_JSON_FAILED, stream->window->at);
}

static bool refuse(struct gt_json_stream *stream, const char *place, const char *what, int limit,
		   const char *unit)
{
	gt_error_set(stream->err,
		     "%s: offset %" PRIu64 ": %s the limit of %d %s; remove that value, or record "
		     "the trace again",
		     stream->window->label, gt_window_offset(stream->window, place), what, limit,
		     unit);
	return stop(stream, GT_JSON_FAILED, place);
}

static bool refuse_depth(struct gt_json_stream *stream, const char *place)
{
	return refuse(stream, place, "nesting is deeper than", GT_JSON_DEPTH_LIMIT, "levels");
}

bool gt_json_stream_piece(struct gt_json_stream *stream, gt_json_piece_fn *parse, void *context)
{
	struct gt_window *window = stream->window;

	for (size_t wanted = USUAL_PIECE; fill(stream, wanted);
	     wanted = GT_MIN(gt_window_size(window) * 2, GT_RECORD_LIMIT)) {
		struct gt_json json = {window->at, window->end, GT_JSON_FINE};

		parse(&json, context);
		if (GT_LIKELY(!json.problem && (json.at < json.end || window->ended))) {
			window->at = json.at;
			return true;
		}
		if (json.problem == GT_JSON_TOO_DEEP)
			return refuse_depth(stream, json.at);
		if (json.at < json.end)
			return stop(stream, GT_JSON_DAMAGED, json.at);
		if (window->ended)
			return stop(stream, GT_JSON_CUT, window->end);
		if (gt_window_size(window) >= GT_RECORD_LIMIT)
			return refuse(stream, window->at, "a string or event is longer than",
				      GT_RECORD_LIMIT_MIB, "MiB");
	}
	return false;
}

static void parse_value(struct gt_json *json, void *context)
{
	gt_json_value(json, context);
}

bool gt_json_stream_value(struct gt_json_stream *stream, struct gt_json_value *value)
{
	return gt_json_stream_piece(stream, parse_value, value);
}

int gt_json_stream_peek(struct gt_json_stream *stream)
{
	struct gt_window *window = stream->window;

	while (fill(stream, 1) && window->at < window->end) {
		window->at = gt_json_past_space(window->at);
		if (window->at < window->end)
			return (unsigned char)*window->at;
	}
	return -1;
}

/* Whether more comes before the `closing` bracket, which it takes. */
static bool has_more(struct gt_json_stream *stream, char closing)
{
	int next;

	while ((next = gt_json_stream_peek(stream)) == ',')
		stream->window->at++;
	if (next < 0)
		return !stream->fault && stop(stream, GT_JSON_CUT, stream->window->end);
	stream->window->at += next == closing;
	return next != closing;
}

bool gt_json_stream_item(struct gt_json_stream *stream)
{
	const char *next = gt_json_past_comma(stream->window->at);

	if (GT_LIKELY(*next == '{' && !stream->fault)) {
		stream->window->at = next;
		return true;
	}
	if (!has_more(stream, ']'))
		return false;

	/* What cannot begin a value would be an empty word, for ever. */
	const char *at = stream->window->at;

	return *at == '{' || *at == '[' || *at == '"' || gt_json_past_word(at) > at ||
	       stop(stream, GT_JSON_DAMAGED, at);
}

static void parse_key(struct gt_json *json, void *context)
{
	gt_json_key(json, context);
}

bool gt_json_stream_key(struct gt_json_stream *stream, char key[static 64])
{
	struct gt_json_value found;

	if (!has_more(stream, '}') || !gt_json_stream_piece(stream, parse_key, &found))
		return false;
	snprintf(key, 64, "%.*s", (int)GT_MIN(found.text.size, 63), found.text.bytes);
	return true;
}

bool gt_json_stream_skip(struct gt_json_stream *stream)
{
	struct gt_window *window = stream->window;
	struct gt_json_nesting nesting = {0};
	struct gt_json_value value;

	if ((gt_json_stream_peek(stream) | 0x20) != '{')
		return gt_json_stream_value(stream, &value);
	while (fill(stream, 1)) {
		const char *past = gt_json_past_nesting(window->at, window->end, &nesting);

		if (nesting.depth > GT_JSON_DEPTH_LIMIT)
			return refuse_depth(stream, window->at);
		window->at = past ? past : window->end;
		if (past)
			return true;
		if (window->ended)
			return stop(stream, GT_JSON_CUT, window->end);
	}
	return false;
}

bool gt_json_stream_enter(struct gt_json_stream *stream, char bracket)
{
	if (gt_json_stream_peek(stream) != bracket) {
		gt_json_stream_skip(stream);
		return false;
	}
	stream->window->at++;
	return true;
}

static void parse_line(struct gt_json *json, void *context)
{
	const char *at = json->at;

	while (at < json->end && *at != '"' && !(at[0] == '\\' && at[1] == 'n'))
		at += *at == '\\' ? 2 : 1;
	if (at >= json->end) {
		gt_json_fail(json, json->end);
		return;
	}
	*(struct gt_text *)context = gt_span_between(json->at, at);
	json->at = *at == '"' ? at : at + 2;
}

bool gt_json_stream_line(struct gt_json_stream *stream, struct gt_text *line)
{
	if (fill(stream, 1) && *stream->window->at == '"') {
		stream->window->at++;
		return false;
	}
	return gt_json_stream_piece(stream, parse_line, line);
}
