spool_program(fashion_cnn fashion_mnist/cnn.cpp)
spool_program(char_transformer char_transformer.cpp)

# Both fail unless their loss falls.
if(SPOOL_BUILD_TESTS)
  add_test(NAME example.fashion_cnn COMMAND fashion_cnn ${SPOOL_FASHION_MNIST} fashion_cnn.json 60)
  set_tests_properties(example.fashion_cnn PROPERTIES PASS_REGULAR_EXPRESSION "test accuracy: [7-9][0-9]\\.[0-9]%\n$")
  add_test(NAME example.char_transformer COMMAND char_transformer ${PROJECT_SOURCE_DIR}/docs/guide.md 30)
endif()

# The tutorial's C++ blocks, in order, are one program, and its text blocks are what that prints.
set(tutorial ${PROJECT_SOURCE_DIR}/docs/tutorial.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${tutorial})

function(join_blocks path language result)
  file(READ ${path} rest)
  set(joined "")
  while(rest MATCHES "```${language}\n([^`]*)```(.*)")
    string(APPEND joined "${CMAKE_MATCH_1}")
    set(rest "${CMAKE_MATCH_2}")
  endwhile()
  set(${result} "${joined}" PARENT_SCOPE)
endfunction()

join_blocks(${tutorial} cpp tutorial_program)
join_blocks(${tutorial} text tutorial_output)
file(CONFIGURE OUTPUT tutorial.cpp CONTENT "@tutorial_program@" @ONLY)
spool_program(tutorial ${CMAKE_CURRENT_BINARY_DIR}/tutorial.cpp)
add_test(NAME example.tutorial COMMAND tutorial)
string(REGEX REPLACE "[][().*+?^$|]" "\\\\\\0" tutorial_pattern "${tutorial_output}")
set_tests_properties(example.tutorial PROPERTIES PASS_REGULAR_EXPRESSION "^${tutorial_pattern}$")
