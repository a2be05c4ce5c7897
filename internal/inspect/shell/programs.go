package shell

import (
	"slices"
	"strings"
)

const grepValues = "-e --regexp -m --max-count -A -B -C --after-context --before-context --context -d --directories -D --devices " +
	"--include --exclude --exclude-dir --label --binary-files --group-separator"

// readers are the programs that change nothing, but for the options and operands listed.
func readers() []program {
	return []program{
		{names: "basename dirname seq sleep expr yes tr uname whoami id groups nproc arch uptime free cal which whereis tty locale " +
			"getconf printenv ps pgrep pidof pstree who w users logname lscpu lsblk factor numfmt clear sw_vers", pure: true},
		{names: "cat rev zcat bzcat xzcat md5sum sha1sum sha224sum sha256sum sha384sum sha512sum shasum b2sum cksum sum md5 comm", pure: true, operands: "r"},
		{names: "head tail", pure: true, operands: "r", values: "-n -c -s --lines --bytes --pid --sleep-interval", more: filter},
		{names: "wc", pure: true, operands: "r", reads: "--files0-from"},
		{names: "nl", pure: true, operands: "r", values: "-b -d -f -h -i -l -n -s -v -w"},
		{names: "cut", pure: true, operands: "r", values: "-b -c -d -f --bytes --characters --delimiter --fields --output-delimiter"},
		{names: "tac", pure: true, operands: "r", values: "-s --separator"},
		{names: "paste", pure: true, operands: "r", values: "-d --delimiters"},
		{names: "join", pure: true, operands: "r", values: "-a -e -j -o -t -v -1 -2"},
		{names: "fold fmt", pure: true, operands: "r", values: "-w --width"},
		{names: "expand unexpand", pure: true, operands: "r", values: "-t --tabs"},
		{names: "column", pure: true, operands: "r", values: "-c -s -o -N"},
		{names: "od", pure: true, operands: "r", values: "-A -j -N -t"},
		{names: "hexdump hd", pure: true, operands: "r", values: "-e -n -s", reads: "-f"},
		{names: "strings", pure: true, operands: "r", values: "-n -t -e"},
		{names: "cmp", pure: true, operands: "r", values: "-i -n"},
		{names: "base64 base32", pure: true, operands: "r", values: "-w --wrap", writes: "-o --output"},
		{names: "xxd", pure: true, operands: "rw", values: "-c -g -l -o -s -n -len -cols"},
		{names: "uniq", pure: true, operands: "rw", values: "-f -s -w --skip-fields --skip-chars --check-chars", more: filter},
		{
			names: "sort gsort", pure: true, operands: "r", values: "-k -t -S --key --field-separator --buffer-size --parallel --sort --batch-size",
			reads: "--files0-from --random-source", writes: "-o --output -T --temporary-directory", runs: "--compress-program", more: filter,
		},
		{names: "shuf", pure: true, operands: "r", values: "-n -i --head-count --input-range", reads: "--random-source", writes: "-o --output"},
		{
			names: "diff", pure: true, operands: "r", values: "-x -I -U -C -W -F -L -S -D --exclude --label",
			reads: "-X --exclude-from --from-file --to-file", tree: "-r --recursive",
		},
		{names: "file", pure: true, operands: "r", values: "-e -F -P", reads: "-f --files-from -m --magic-file", unsafe: "-C --compile"},
		{
			names: "grep egrep fgrep ggrep zgrep zegrep", pure: true, operands: "-r", here: true, instead: "-e --regexp -f --file", values: grepValues,
			flags: "--binary", reads: "-f --file --exclude-from", tree: "-r -R --recursive --dereference-recursive -d --directories", more: grep,
		},
		{
			names: "rg", pure: true, operands: "-r", here: true, instead: "-e --regexp -f --file --files", tree: "always", flags: "--ignore",
			values: "-e --regexp -m --max-count -A -B -C --after-context --before-context --context -g --glob --iglob -t --type -T --type-not " +
				"-j --threads -M --max-columns -d --max-depth -r --replace -E --encoding --color --sort --sortr --type-add --max-filesize",
			reads: "-f --file --ignore-file", runs: "--pre --hostname-bin", more: grep,
		},
		{
			names: "jq", pure: true, operands: "-r", instead: "-f --from-file", values: "--indent --arg --argjson",
			reads: "-f --from-file", more: jq,
		},
		{names: "ls dir", pure: true, operands: "l", here: true, values: "-I -w --ignore --hide --sort --format --time-style", tree: "-R --recursive", more: ls},
		{names: "du", pure: true, operands: "l", here: true, values: "-d -B -t --max-depth --exclude", reads: "-X --exclude-from --files0-from", tree: "always"},
		{names: "tree", pure: true, operands: "l", here: true, values: "-L -P -I", writes: "-o", unsafe: "-R", tree: "always"},
		{names: "stat", pure: true, operands: "l", values: "-c --format --printf"},
		{names: "df readlink realpath", pure: true},
		{
			names: "date", pure: true, values: "-d --date -r --reference", attached: "-I", reads: "-f --file", unsafe: "-s --set",
			more: func(c *call) {
				c.ReadsOnly = c.ReadsOnly && !slices.ContainsFunc(c.operands, func(w Word) bool { return !strings.HasPrefix(w.value, "+") })
			},
		},
		{names: "hostname", pure: true, operands: "!", unsafe: "-F --file -b --boot"},
		{names: "less more zless bat", operands: "r"}, // a pager can start programs
		{names: "find gfind bfs", pure: true, more: find},
		{
			names: "fd fdfind", pure: true, operands: "-l", here: true, tree: "always", values: "-e --extension -t --type -d --max-depth -E --exclude",
			unsafe: "-x --exec -X --exec-batch", more: fd,
		},
		{
			names: "sed gsed", edits: true, pure: true, values: "-e --expression -l --line-length", attached: "-i -I", reads: "-f --file",
			unsafe: "-i -I --in-place -f --file", more: sed,
		},
		{names: "git", ordered: true, values: "-c --git-dir --work-tree --namespace --config-env --attr-source", chdir: "-C", more: git},
	}
}

// writers are the programs that change the files that they are given.
func writers() []program {
	const target = "-t --target-directory"
	return []program{
		{names: "rm grm srm", edits: true, operands: "d", tree: "-r -R --recursive", more: remove},
		{names: "rmdir unlink", edits: true, operands: "d"},
		{names: "trash trash-put rimraf", operands: "d", tree: "always"},
		{names: "shred wipe", operands: "w", values: "-n -s --iterations --size", deletes: "-u --remove"},
		{names: "cp", edits: true, operands: "r", last: 'w', instead: target, writes: target, values: "-S --suffix", tree: "-r -R -a --recursive --archive", more: intoFolder},
		{names: "install", operands: "r", last: 'w', instead: target, writes: target, values: "-m -o -g -S", runs: "--strip-program", flags: "--strip", more: intoFolder},
		{names: "ln link", operands: "r", last: 'w', instead: target, writes: target, values: "-S --suffix", more: intoFolder},
		{names: "mv", edits: true, writes: target, values: "-S --suffix", more: move},
		{names: "tee sponge", edits: true, operands: "w"},
		{names: "touch", edits: true, operands: "w", values: "-d -t -r --date --reference"},
		{names: "mkdir mkfifo", edits: true, operands: "w", values: "-m --mode"},
		{names: "truncate fallocate", operands: "w", values: "-s -r -l --size --reference --length"},
		{names: "chown chgrp", operands: "-m", instead: "--reference"},
		{names: "chmod chattr", operands: "-m", instead: "--reference -r -w -x -i"},
		{names: "dos2unix unix2dos", operands: "w"},
		{names: "split", operands: "rw", values: "-a -b -C -l -n -t", runs: "--filter"},
		{names: "patch", operands: "wr", values: "-p -F -z", reads: "-i --input", writes: "-o --output -r", chdir: "-d --directory"},
		{names: "gzip gunzip bzip2 bunzip2 xz unxz zstd compress", values: "-S -T", tree: "-r --recursive", more: compress},
		{names: "zip", operands: "wr", values: "-x -i", tree: "-r", deletes: "-m --move", runs: "-TT --unzip-command"},
		{names: "unzip", operands: "r-", writes: "-d"},
		{
			names: "tar gtar gnutar bsdtar", values: "-f --file -C --directory -b --exclude --checkpoint-action", reads: "-T --files-from -X --exclude-from",
			runs: "-I --use-compress-program --to-command --rsh-command -F --info-script --new-volume-script", flags: "--checkpoint",
			deletes: "--remove-files", more: tar,
		},
		{
			names: "rsync", values: "--exclude --include -f --filter --port --chmod --chown --timeout --bwlimit", runs: "-e --rsh --rsync-path",
			reads: "--files-from --exclude-from --include-from", tree: "-r -a --recursive --archive", more: transfer,
			deletes: "--del --delete --delete-before --delete-during --delete-delay --delete-after --delete-excluded --remove-source-files",
		},
		{names: "scp", values: "-P -o -l -c -J -i -F", runs: "-S", tree: "-r", more: transfer},
		{
			names: "curl", values: "-d --data --data-binary --data-urlencode --json -F --form -H --header -X -u -A -e -x -m -w",
			reads: "-T --upload-file -K --config", writes: "-o --output -D --dump-header -c --cookie-jar", more: curl,
		},
		{names: "wget", reads: "-i --input-file --post-file --body-file", writes: "-O --output-document -o --output-file -P --directory-prefix"},
		{names: "dd dcfldd", more: dd},
		{names: "mkfs mke2fs mkswap mkdosfs mkntfs wipefs blkdiscard tune2fs resize2fs pvcreate pvremove", operands: "w"},
		{names: "ddrescue", operands: "rw"},
		{names: "fdisk sfdisk gdisk sgdisk cfdisk parted cryptsetup badblocks hdparm diskutil nvme", more: partition},
	}
}

// remove takes an unknown word for -r, as the breaker must.
func remove(c *call) {
	if c.Deletes = true; c.doubtful {
		for _, word := range c.operands {
			if !word.mayBeOption() {
				c.touch(word, 'd', true)
			}
		}
	}
}

// intoFolder notes the file that each source becomes if the target is a folder.
func intoFolder(c *call) {
	sources, targets := c.operands, c.values(c.program.writes)
	switch {
	case len(targets) > 0:
	case len(sources) > 1:
		sources, targets = sources[:len(sources)-1], sources[len(sources)-1:]
	default:
		targets = []Word{literal(".")}
	}
	for _, source := range sources {
		name := source.value[strings.LastIndex(strings.TrimRight(source.value, "/"), "/")+1:]
		if target := targets[0]; target.Known() && !isHarmlessDevice(target.value) && !c.any("-T") {
			inside := literal(target.value + "/" + name)
			if source.pattern != "" {
				inside.pattern = escapeGlob(target.value) + "/" + source.pattern[strings.LastIndex(source.pattern, "/")+1:]
			}
			c.touch(inside, 'w', c.name == "mv" || c.any(c.program.tree))
		}
	}
}

func move(c *call) {
	for i, word := range c.operands {
		if i == len(c.operands)-1 && !c.any(c.program.writes) {
			c.touch(word, 'w', false)
			break
		}
		c.touch(word, 'r', true)
		word.some = true // it lives on elsewhere
		c.touch(word, 'd', true)
	}
	c.Deletes = false
	intoFolder(c)
}

func compress(c *call) {
	for _, word := range c.operands {
		if c.touch(word, 'r', c.any(c.program.tree)); !c.any("-c --stdout -l --list -t --test") {
			c.touch(word, 'w', c.any(c.program.tree))
		}
	}
}

func jq(c *call) {
	for i, word := range c.Argv {
		if has("--rawfile --slurpfile", word.value) && i+2 < len(c.Argv) {
			c.touch(c.Argv[i+2], 'r', false)
		}
	}
}

func dd(c *call) {
	for _, word := range c.operands {
		name := word.from(min(len("if="), len(word.value)))
		if word.pattern != "" {
			name.pattern = word.pattern[min(len("if="), len(word.pattern)):]
		}
		switch {
		case strings.HasPrefix(word.value, "if="):
			c.touch(name, 'r', false)
		case strings.HasPrefix(word.value, "of="):
			c.touch(name, 'w', false)
		}
	}
}

// partition handles the disk tools, which write to the device named unless told to look.
func partition(c *call) {
	looks := len(c.options) == 1 && c.any("-l --list -p --print -I --dump") && len(c.operands) <= 1 ||
		slices.ContainsFunc(c.operands, func(w Word) bool { return has("print list info status luksDump smart-log", w.value) }) && len(c.operands) <= 2
	for _, word := range c.operands {
		if c.name == "diskutil" && strings.HasPrefix(word.value, "disk") {
			word = literal("/dev/" + word.value)
		}
		if !looks && strings.HasPrefix(word.value, "/") {
			c.touch(word, 'w', false)
		}
	}
}

func tar(c *call) {
	if len(c.Argv) > 1 && c.Argv[1].Known() && !strings.HasPrefix(c.Argv[1].value, "-") {
		c.arguments = c.program.sort(slices.Concat([]Word{literal("-" + c.Argv[1].value)}, c.Argv[2:]))
	}
	for _, checkpoint := range c.values("--checkpoint-action") {
		if strings.HasPrefix(checkpoint.value, "exec=") {
			c.script(checkpoint.from(len("exec=")))
		}
	}
	packs := c.any("-c --create -r --append -u --update")
	for _, archive := range c.values("-f --file") {
		if packs {
			c.touch(archive, 'w', false)
		} else {
			c.touch(archive, 'r', false)
		}
	}
	for _, dir := range c.values("-C --directory") {
		c.scope.dirs = c.scope.dirs.chdir(dir)
	}
	if c.any("-x --extract --get") && !c.any("-O --to-stdout") {
		c.touch(literal("."), 'w', true)
	}
	for _, word := range c.operands {
		if packs {
			c.touch(word, 'r', true)
		}
		if c.any("--remove-files") {
			c.touch(word, 'd', true)
		}
	}
}

// transfer handles rsync and scp, whose operands may be on another host.
func transfer(c *call) {
	for i, word := range c.operands {
		if host, _, found := strings.Cut(word.value, ":"); found && !strings.Contains(host, "/") {
			continue
		}
		tree, target := c.any(c.program.tree), i > 0 && i == len(c.operands)-1
		switch {
		case !target:
			c.touch(word, 'r', tree)
		case c.Deletes && !c.any("--remove-source-files"):
			word.some = !strings.HasSuffix(c.operands[0].value, "/")
			c.touch(word, 'd', true)
			fallthrough
		default:
			c.touch(word, 'w', tree)
		}
	}
}

// curl notes the files that it would send: -d @file and -F name=@file.
func curl(c *call) {
	for _, value := range c.values("-d --data --data-binary --data-urlencode --json -F --form -H --header") {
		if at := strings.IndexAny(value.value, "@<"); at == 0 || at > 0 && value.value[at-1] == '=' {
			c.touch(value.from(at+1), 'r', false)
		}
	}
	for _, word := range c.operands {
		if strings.HasPrefix(strings.ToLower(word.value), "file://") {
			c.touch(word.from(len("file://")), 'r', false)
		}
	}
}
