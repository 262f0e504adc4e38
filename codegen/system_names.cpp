#include "system_names.hpp"

#include <algorithm>

namespace spool::detail::c99 {

// These are all the names that end as a symbol can. A test searches the installed headers for others.
SystemName system_name(std::string_view symbol) {
  static constexpr std::string_view kMacros[] = {"ARGP_HELP_EXIT_OK",
                                                 "AUTHTYPE_NAME_OK",
                                                 "ECTYPE_TRANSMIT_OK",
                                                 "ENCRYPT_NAME_OK",
                                                 "ENCTYPE_NAME_OK",
                                                 "EX_OK",
                                                 "F_OK",
                                                 "NS_OPT_DNSSEC_OK",
                                                 "R_OK",
                                                 "SG_INFO_OK",
                                                 "SLC_NAME_OK",
                                                 "SYS_spu_run",
                                                 "TELCMD_OK",
                                                 "TELOPT_OK",
                                                 "TIME_OK",
                                                 "W_OK",
                                                 "X_OK",
                                                 "si_status"};
  static constexpr std::string_view kDeclared[] = {
      "MCHECK_OK", "MM_OK", "PS_OK", "TD_OK", "argp_err_exit_status", "mcheck_status", "ns_o_status", "nss_status"};
  if (std::ranges::count(kMacros, symbol) != 0) return SystemName::macro;
  return std::ranges::count(kDeclared, symbol) != 0 ? SystemName::declared : SystemName::none;
}

}  // namespace spool::detail::c99
