# Two locales that the tests load by path: one with a decimal comma, and one whose decimal point takes two bytes.
find_program(SPOOL_LOCALEDEF localedef)
if(SPOOL_LOCALEDEF AND EXISTS /usr/share/i18n/locales/ps_AF AND NOT CMAKE_CROSSCOMPILING)
  set(locales ${CMAKE_CURRENT_BINARY_DIR}/locales)
  add_custom_command(OUTPUT ${locales}/ps_AF/LC_NUMERIC
                     COMMAND ${CMAKE_COMMAND} -E make_directory ${locales}
                     COMMAND ${SPOOL_LOCALEDEF} -i de_DE -f ISO-8859-1 ${locales}/de_DE
                     COMMAND ${SPOOL_LOCALEDEF} -i ps_AF -f UTF-8 ${locales}/ps_AF)
  target_sources(test_guest PRIVATE ${locales}/ps_AF/LC_NUMERIC)
  target_compile_definitions(test_guest PRIVATE SPOOL_LOCALES="${locales}")
endif()
