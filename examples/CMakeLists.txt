# The work is done in the library, so more optimisation here would only lengthen the build.
add_compile_options($<$<CONFIG:Release>:-O1>)

# A page's first C++ block is a whole program, and the text block after it is what that prints. Building it from there
# keeps the page true.
function(spool_first_block name page)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${page})
  file(READ ${PROJECT_SOURCE_DIR}/${page} text)
  if(NOT text MATCHES "```cpp\n([^`]*)```[^`]*```text\n([^`]*)```")
    message(FATAL_ERROR "${page} needs a C++ block, followed by a text block with its output")
  endif()
  set(program "${CMAKE_MATCH_1}")
  string(REGEX REPLACE "[][().*+?^$|]" "\\\\\\0" pattern "${CMAKE_MATCH_2}")
  file(CONFIGURE OUTPUT ${name}.cpp CONTENT "@program@" @ONLY)
  spool_program(${name} ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
  add_test(NAME example.${name} COMMAND ${name})
  set_tests_properties(example.${name} PROPERTIES PASS_REGULAR_EXPRESSION "^${pattern}$")
endfunction()

spool_first_block(readme README.md)

foreach(example dosing eigen_solve learned_drag option_greeks
                pendulum per_sample_gradients pose_graph realtime_jacobian robot_arm sparse_jacobian)
  spool_program(${example} ${example}.cpp)
  add_test(NAME example.${example} COMMAND ${example})
endforeach()
target_link_libraries(eigen_solve PRIVATE Eigen3::Eigen)
target_link_libraries(robot_arm PRIVATE Eigen3::Eigen)

find_package(Ceres QUIET)
if(Ceres_FOUND)
  spool_program(ceres_cost ceres_cost.cpp)
  target_link_libraries(ceres_cost PRIVATE Ceres::ceres)
  add_test(NAME example.ceres_cost COMMAND ceres_cost)
endif()

if(TARGET spool_ipopt)
  spool_program(mpc mpc/main.cpp)
  target_link_libraries(mpc PRIVATE spool::ipopt)
  add_test(NAME example.mpc COMMAND mpc)
  spool_first_block(constrained docs/constraints.md)
  target_link_libraries(constrained PRIVATE spool::ipopt)
endif()

spool_program(fashion_mnist fashion_mnist/main.cpp)
target_compile_options(fashion_mnist PRIVATE $<$<CONFIG:Release>:-O3>)  # It is also a benchmark.

if(SPOOL_BUILD_TESTS)
  set(SPOOL_FASHION_MNIST /usr/share/datasets/fashion-mnist CACHE PATH "The data that the demo is tested on")
  add_test(NAME example.fashion_mnist COMMAND fashion_mnist ${SPOOL_FASHION_MNIST} fashion_mnist.json)
  set_tests_properties(example.fashion_mnist PROPERTIES RUN_SERIAL ON
                       PASS_REGULAR_EXPRESSION "test accuracy: (8[7-9]|9[0-9])\\.[0-9]%\n$")
endif()

spool_program(fashion_cnn fashion_mnist/cnn.cpp)
spool_program(char_transformer char_transformer.cpp)
spool_program(fine_tune fine_tune/main.cpp)  # `./dev fine-tune` fetches its model and runs it.
spool_program(lora lora/main.cpp)  # So does `./dev lora`.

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

spool_program(continue_training continue_training.cpp)
add_test(NAME example.continue_training
         COMMAND continue_training ${CMAKE_CURRENT_SOURCE_DIR}/continue_training.json continued.json)

spool_program(ode_calibration ode_calibration/main.cpp)
add_test(NAME example.ode_calibration
         COMMAND ode_calibration ${CMAKE_CURRENT_SOURCE_DIR}/ode_calibration/synthetic.csv)

# The documents' programs must show that they include all they need, and the other two have flags of their own.
get_directory_property(examples BUILDSYSTEM_TARGETS)
list(REMOVE_ITEM examples readme constrained tutorial fashion_mnist ceres_cost)
spool_use_precompiled(spool_program_headers ${examples})

add_subdirectory(c_interface)
add_subdirectory(train_in_c)
