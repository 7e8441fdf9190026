package bench

import "testing"

func TestParseSize(t *testing.T) {
	for text, want := range map[string]int{"1": 1, "8B": 8, "4KiB": 4096, "4 KiB": 4096, "1MiB": 1 << 20, "1GiB": MaxSize} {
		if got, err := ParseSize(text); got != want || err != nil {
			t.Errorf("ParseSize(%q) = %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{
		"", "0", "-1", "+1", "KiB", "4KB", "4k", "1.5MiB", "0x10", "2GiB", "1073741825",
		"17179869185GiB", "99999999999999999999999",
	} {
		if got, err := ParseSize(text); err == nil {
			t.Errorf("ParseSize(%q) = %d, want an error", text, got)
		}
	}
}

func FuzzParseSize(f *testing.F) {
	for _, seed := range []string{"8", "4KiB", "1 GiB", "1025", "9007199254740993KiB"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		size, err := ParseSize(text)
		if err != nil {
			return
		}
		if again, err := ParseSize(FormatSize(size)); size < 1 || size > MaxSize || again != size || err != nil {
			t.Errorf("%q is %d, and then %d, %v", text, size, again, err)
		}
	})
}
