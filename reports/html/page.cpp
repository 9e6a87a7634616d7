#include "reports/html/page.hpp"

#include <fmt/format.h>

#include "reports/formats.hpp"

namespace ulpwise {
namespace {

constexpr std::string_view style = R"(
body { font: 15px/1.45 system-ui, sans-serif; color: #1a1a1a; background: #fff; max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
header { border-left: .5rem solid #b5400f; padding: .1rem 1rem; background: #fdf1e7 }
header.good { border-color: #0072b2; background: #eaf3fa }
h1 { margin: .5rem 0 } h2 { margin-top: 2rem; border-bottom: 1px solid #ccc } h3 { margin-bottom: .3rem }
table { border-collapse: collapse; margin: .6rem 0; font-size: 14px; max-width: 100%; display: block; overflow-x: auto }
th, td { border: 1px solid #ccc; padding: .2rem .55rem; text-align: left; vertical-align: top }
p, h3, li { overflow-wrap: anywhere } td { overflow-wrap: break-word; max-width: 30rem } th { background: #f4f4f4 }
td span { white-space: nowrap } summary { margin: .5rem 0 }
td.bad { background: #fbd9bf; font-weight: 700 } td.open { background: #eee; font-style: italic }
pre { white-space: pre-wrap; overflow-wrap: anywhere; background: #f6f6f6; padding: .6rem; font-size: 12.5px }
figure { display: inline-block; margin: .3rem 1.5rem .3rem 0; max-width: 350px; vertical-align: top }
figcaption { font-size: 12px; color: #444 } svg.plot { width: 100%; max-width: 820px; display: block }
@media print {
  body { margin: 0; max-width: none; font-size: 11pt; print-color-adjust: exact }
  article, svg, tr { break-inside: avoid } h2, h3 { break-after: avoid }
}
)";

}  // namespace

std::string html_page(std::string_view title, std::string_view body) {
  return fmt::format(
      "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">"
      "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">"
      "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src "
      "'unsafe-inline'\">"
      "<title>{}</title><style>{}</style></head>\n<body>\n{}</body></html>\n",
      markup_escaped(title), style, body);
}

std::string html_styled(std::string_view body) {
  return fmt::format(
      R"(<div class="ulpwise" style="color: #1a1a1a; background: #fff; padding: .5rem"><style>.ulpwise {{{}}}</style>{}</div>)",
      style, body);
}

}  // namespace ulpwise
