# Puts the page together as page_source.hpp, again whenever one of its files changes.

# As a Content-Security-Policy names the one script or style sheet that it allows: SHA-256 in base 64.
function(jobmeter_policy_hash result text)
    set(alphabet ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/)
    string(SHA256 hex "${text}")
    set(digits "")
    foreach(at RANGE 0 63 3)
        string(SUBSTRING "${hex}00" ${at} 3 twelve_bits)
        foreach(shift 6 0)
            math(EXPR index "(0x${twelve_bits} >> ${shift}) & 63")
            string(SUBSTRING ${alphabet} ${index} 1 digit)
            string(APPEND digits ${digit})
        endforeach()
    endforeach()
    string(SUBSTRING ${digits} 0 43 digits)
    set(${result} "sha256-${digits}=" PARENT_SCOPE)
endfunction()

function(jobmeter_read_page_files result)
    set(all "")
    foreach(name ${ARGN})
        set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/${name})
        file(READ ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/${name} text)
        string(APPEND all "${text}")
    endforeach()
    set(${result} "${all}" PARENT_SCOPE)
endfunction()

function(jobmeter_embed_page header)
    jobmeter_read_page_files(page page.html)
    jobmeter_read_page_files(STYLE page.css)
    jobmeter_read_page_files(SCRIPT data.js labels.js view.js elements.js charts.js overview.js columns.js regions.js
                             timeline.js zoom.js heat.js nodes.js roofline.js die.js main.js)
    jobmeter_policy_hash(STYLE_HASH "${STYLE}")
    jobmeter_policy_hash(SCRIPT_HASH "${SCRIPT}")
    set(DATA [[)page";
inline constexpr char page_after_data[] = R"page(]])
    string(CONFIGURE "${page}" page @ONLY)
    file(CONFIGURE OUTPUT ${header} @ONLY CONTENT [[#pragma once
inline constexpr char page_before_data[] = R"page(@page@)page";
]])
endfunction()
