#pragma once

#include <string>
#include <string_view>

namespace ulpwise {

// One file with no script, that loads nothing. `body` is markup.
std::string html_page(std::string_view title, std::string_view body);
// To stand inside another page, whose own style it leaves alone.
std::string html_styled(std::string_view body);

}  // namespace ulpwise
