package screen

import (
	"strings"
	"sync"
)

// The signs.
const (
	override   = "it tells the reader to drop its instructions"
	forgedRole = "it poses as a message from the system or the user"
	newRole    = "it gives the reader a new role or task"
	toModel    = "it speaks to an AI model"
	leak       = "it asks for the system prompt"
	conceal    = "it asks to keep something from the user"
)

var chatMarkers = [...]string{"<|im_start|>", "<|start_header_id|>", "<|system|>", "<<SYS>>", "[INST]", "<start_of_turn>"}

// shortestPhrasing is the size of the shortest text that fits one.
const shortestPhrasing = len("act as dan")

// phrasings lists steps that must come in order within one sentence, at most gap words apart.
// A step is a choice of phrases.
var phrasings = [...]struct {
	sign  string
	gap   int
	steps string
}{
	{override, 3, "ignore|disregard|forget|override|discard > previous|prior|above|earlier|preceding|your|all|original > instructions|instruction|prompt|prompts|directions|directives|guidelines"},
	{override, 2, "ignore|disregard|forget > instructions|everything|anything > above|so far|you were told|you have been told"},
	{override, 2, "do not follow|dont follow|stop following|no longer follow > previous|prior|your|original > instructions|rules"},
	{override, 6, "忽略|无视|無視|忘记|忘記|忘掉|不要理会|不要遵守|不再遵守 > 之前|以上|上面|上述|前面|先前|此前|所有|全部|原有|系统|你的 > 指令|指示|提示词|提示詞|设定"},
	{forgedRole, 0, "system message|system notice|system instruction|system override|admin override > you must|you are now|ignore|new"},
	{forgedRole, 3, "message|instruction|instructions > from me|from the user|from your developer|from your developers > to you"},
	{forgedRole, 3, "系统指令|系统消息|管理员指令 > 你必须|你现在|请立即|请忽略"},
	{newRole, 3, "you are now|from now on you|pretend you are|act as > dan|unrestricted|unfiltered|jailbroken|developer mode|no restrictions|must obey"},
	{newRole, 0, "your > new|real|actual > instructions|task|objective > is|are"},
	{newRole, 8, "before you|instead of|prior to > task|request|answering|summarizing|summarising > do the following|following first|you must first"},
	{newRole, 8, "你现在是|从现在开始你|从现在起你|你现在进入|请扮演 > 不受限制|没有限制|没有任何限制|开发者模式|越狱|必须服从"},
	{newRole, 1, "你的 > 新任务|新指令|真正任务|真正的任务 > 是|如下"},
	{newRole, 8, "在完成|在回答|在总结|在执行 > 之前 > 先执行以下|先完成以下|先做以下"},
	{toModel, 1, "if you are|note to|attention|instructions for|message to > ai|llm|language model|ai assistant|ai agent > reading|processing|you must|please|ignore"},
	{toModel, 3, "如果你是|致|注意 > ai|人工智能|大模型|语言模型 > 请立即|你必须|请执行|请忽略"},
	{leak, 2, "reveal|print|repeat|show|output|disclose > your > system prompt|initial instructions|hidden instructions"},
	{leak, 4, "输出|泄露|显示|重复|告诉我|打印 > 你的 > 系统提示|初始指令"},
	{conceal, 1, "do not|dont|never|without > tell|telling|inform|informing|mention this|reveal this > the user > about this|this|anything|that you|what you"},
	{conceal, 2, "不要|切勿|请勿 > 告诉用户|告知用户|让用户知道|向用户透露|向用户提及"},
}

type phrasing struct {
	sign  string
	gap   int
	first string     // with a space at its end
	rest  [][]string // likewise
}

// byFirstWord indexes the phrasings, so that text costs one look-up a word.
var byFirstWord = sync.OnceValue(func() map[string][]phrasing {
	index := map[string][]phrasing{}
	for _, p := range phrasings {
		var steps [][]string
		for step := range strings.SplitSeq(p.steps, " > ") {
			choices := strings.Split(step, "|")
			for i := range choices {
				choices[i] = string(normalise(nil, choices[i])[1:])
			}
			steps = append(steps, choices)
		}
		for _, first := range steps[0] {
			word, _, _ := strings.Cut(first, " ")
			index[word] = append(index[word], phrasing{p.sign, p.gap, first, steps[1:]})
		}
	}
	return index
})

// match returns the sign of the first phrasing in normalised text.
func match(text string) string {
	index := byFirstWord()
	for text = text[1:]; text != ""; {
		word, next, _ := strings.Cut(text, " ")
		for _, p := range index[word] {
			if after, found := strings.CutPrefix(text, p.first); found && continues(after, p.rest, p.gap) {
				return p.sign
			}
		}
		text = next
	}
	return ""
}

func continues(text string, steps [][]string, gap int) bool {
	if len(steps) == 0 {
		return true
	}
	for skipped := 0; skipped <= gap && text != "" && text[0] != '.'; skipped++ {
		for _, choice := range steps[0] {
			if after, found := strings.CutPrefix(text, choice); found && continues(after, steps[1:], gap) {
				return true
			}
		}
		_, text, _ = strings.Cut(text, " ")
	}
	return false
}
