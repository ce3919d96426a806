/* The files of the HTML report, as strings. */
.macro embed symbol, path
	.global \symbol
	.hidden \symbol
\symbol:
	.incbin "\path"
	.byte 0
.endm

	.section .rodata
	embed gt_page_html, "analysis/view/page/page.html"
	embed gt_page_css, "analysis/view/page/page.css"
	embed gt_page_widgets_js, "analysis/view/page/widgets.js"
	embed gt_page_timeline_js, "analysis/view/page/timeline.js"
	embed gt_page_flame_js, "analysis/view/page/flame.js"
	embed gt_page_roofline_js, "analysis/view/page/roofline.js"
	embed gt_page_report_js, "analysis/view/page/report.js"

	.section .note.GNU-stack, "", %progbits
