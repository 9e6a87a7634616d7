# ulpwise_add_suite(NAME SUITE smoke PLUGIN target... | KERNEL name...
#                   [BASELINE results] [LABELS label...] [ARGS flag...] [ALLOW_NO_GPU | REQUIRE_GPU]
#                   [PARTS count] [RESOURCE type])
#
# Registers each case of the suite as a test. The tests fail wherever `ulpwise run` would not be
# green, and a case that may go unjudged is a skip. A missing GPU is a failure, unless ALLOW_NO_GPU
# is given, or ULPWISE_ALLOW_NO_GPU is on here or is 1 in ctest's environment. REQUIRE_GPU
# exempts one suite from those two.
#
# Opening a GPU takes far longer than a case does. So the cases run in a few parts, each a fixture
# that takes one GPU of ctest's resource file, and a case's own test only gives its part's answer.
function(ulpwise_add_suite name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "ALLOW_NO_GPU;REQUIRE_GPU" "SUITE;BASELINE;PARTS;RESOURCE" "PLUGIN;KERNEL;LABELS;ARGS")
  # An unset variable, in quotes or not, must not drop a kernel or the baseline.
  if(arg_UNPARSED_ARGUMENTS OR NOT arg_SUITE OR NOT (arg_PLUGIN OR arg_KERNEL)
     OR arg_KEYWORDS_MISSING_VALUES MATCHES "BASELINE|PLUGIN|KERNEL"
     OR "${ARGV};" MATCHES ";(BASELINE|PLUGIN|KERNEL);;")
    message(FATAL_ERROR "ulpwise_add_suite(${name}) needs SUITE, PLUGIN or KERNEL, and a value for each keyword")
  endif()
  foreach(keyword SUITE BASELINE)
    if("${ARGV};" MATCHES ";${keyword};(.*;)?${keyword};")
      message(FATAL_ERROR "ulpwise_add_suite(${name}) takes one ${keyword}")
    endif()
  endforeach()
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${arg_SUITE} AND NOT IS_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/${arg_SUITE})
    set(arg_SUITE ${CMAKE_CURRENT_SOURCE_DIR}/${arg_SUITE})
  endif()
  set(command $<TARGET_FILE:ulpwise::ulpwise> run ${arg_SUITE} ${arg_ARGS})
  foreach(plugin IN LISTS arg_PLUGIN)
    list(APPEND command --plugin $<TARGET_FILE:${plugin}>)
  endforeach()
  foreach(kernel IN LISTS arg_KERNEL)
    list(APPEND command --kernel ${kernel})
  endforeach()
  if(arg_BASELINE)
    cmake_path(ABSOLUTE_PATH arg_BASELINE)
    list(APPEND command --baseline ${arg_BASELINE})
  endif()

  if(ULPWISE_ALLOW_NO_GPU)
    set(arg_ALLOW_NO_GPU TRUE)
  endif()

  if(NOT arg_RESOURCE)
    set(arg_RESOURCE gpus)
  endif()
  if(NOT "${arg_PARTS}" MATCHES "^([1-9][0-9]*)?$")
    message(FATAL_ERROR "ulpwise_add_suite(${name}) needs a count above 0 for PARTS")
  endif()

  # An answer serves once. With none, as when a test is repeated or its fixture left out, the case runs alone.
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${name}-answers)
  file(CONFIGURE OUTPUT ${folder}/give.sh @ONLY CONTENT [=[
answer=$1
shift
[ -s "$answer.status" ] || exec "$@"
read -r status <"$answer.status"
cat "$answer"
rm "$answer" "$answer.status"
exit "$status"
]=])
  file(CONFIGURE OUTPUT ${folder}/clear.sh @ONLY CONTENT [=[
rm -rf "$1" && mkdir "$1" && shift && exec "$@"
]=])

  # The cases are listed when ctest starts. If that fails, one test runs the suite and shows why.
  string(CONFIGURE [=[
set(command [[@command@]])
set(properties SKIP_RETURN_CODE 77)
if("@arg_REQUIRE_GPU@" STREQUAL "FALSE" AND "@arg_ALLOW_NO_GPU@ $ENV{ULPWISE_ALLOW_NO_GPU}" MATCHES "^TRUE| 1$")
  list(APPEND properties SKIP_REGULAR_EXPRESSION "ulpwise: target [a-z]+ cannot run")
endif()
execute_process(COMMAND ${command} --test list OUTPUT_VARIABLE listing RESULT_VARIABLE status ERROR_QUIET)
string(REGEX REPLACE "[^-+=.,:\n A-Za-z0-9_]" "_" listing "${listing}")
string(REGEX MATCHALL "[^\n]+" lines "${listing}")
if(NOT status EQUAL 0)
  add_test([[@name@]] ${command})
  set_tests_properties([[@name@]] PROPERTIES LABELS [[ulpwise;@arg_LABELS@]])
endif()
# With N cases, the root of N over 6 parts: few enough that their starts cost less than the cases do.
list(LENGTH lines count)
set(parts "@arg_PARTS@")
if(NOT parts)
  foreach(more RANGE 1 1000)
    set(parts ${more})
    math(EXPR enough "36 * (${more} + 1) * (${more} + 1)")
    if(count LESS enough)
      break()
    endif()
  endforeach()
endif()
string(RANDOM token)  # So that no later ctest takes the answers that this one leaves.
set(index 0)
foreach(line IN LISTS lines)
  math(EXPR part "${index} % ${parts}")
  set(fixture "@name@.part-${part}-of-${parts}")
  set(answers "@folder@/${part}/${token}")
  if(index LESS parts)
    add_test("${fixture}" /bin/sh "@folder@/clear.sh" "@folder@/${part}" ${command} --test ${part}/${parts} --answers "${answers}")
    set_tests_properties("${fixture}" PROPERTIES LABELS [[ulpwise;@arg_LABELS@]] ${properties} FIXTURES_SETUP "${fixture}"
                         RESOURCE_GROUPS "@arg_RESOURCE@:1" TIMEOUT 1000000)
  endif()
  math(EXPR index "${index} + 1")
  string(SUBSTRING "${line}" 0 16 id)
  string(SUBSTRING "${line}" 17 -1 case)
  string(REPLACE " " "_" case "${case}")
  add_test("@name@.${case}" /bin/sh "@folder@/give.sh" "${answers}-${id}" ${command} --test ${id})
  set_tests_properties("@name@.${case}" PROPERTIES LABELS [[ulpwise;@arg_LABELS@]] ${properties} FIXTURES_REQUIRED "${fixture}")
endforeach()
]=] script @ONLY)
  set(file ${CMAKE_CURRENT_BINARY_DIR}/${name}-cases.cmake)
  file(GENERATE OUTPUT ${file} CONTENT "${script}")
  set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${file})
endfunction()
