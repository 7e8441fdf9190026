package selftest

import (
	"fmt"

	"golang.org/x/sys/windows"
)

// kernel names wine, so that nobody takes its report for one from Windows.
func kernel() string {
	version := windows.RtlGetVersion()
	name := fmt.Sprintf("Windows %d.%d.%d", version.MajorVersion, version.MinorVersion, version.BuildNumber)
	if windows.NewLazySystemDLL("ntdll.dll").NewProc("wine_get_version").Find() == nil {
		return name + " (wine)"
	}
	return name
}
