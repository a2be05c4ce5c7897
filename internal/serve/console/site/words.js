const setting = "lidgate-language";

export const language = () => localStorage.getItem(setting) ?? (navigator.language.startsWith("zh") ? "zh" : "en");
export const switchLanguage = () => localStorage.setItem(setting, language() === "zh" ? "en" : "zh");

// t gives a phrase in the reader's language, with {0}, {1} and so on filled in.
export function t(phrase, ...values) {
  const words = language() === "zh" ? chinese : english;
  return (Object.hasOwn(words, phrase) ? words[phrase] : phrase).replace(/\{(\d)\}/g, (_, i) => values[i]);
}

const english = { steps: "Steps", tokens: "Model tokens", cost_usd: "Cost" };

const chinese = {
  allow: "允许", deny: "拒绝", ask: "待审批", rewrite: "改写",
  pending: "等待中", approved: "已批准", rejected: "已驳回", expired: "已过期", void: "已作废", stopped: "已终止",
  session: "会话", result: "结果", evidence: "证据", approval: "审批", kill: "终止", token: "令牌", policy: "策略",
  quarantine: "隔离", alert: "告警", prompt: "提示词",
  agent: "智能体", harness: "宿主程序", approver: "审批人", admin: "管理员", user: "用户",
  steps: "步数", tokens: "模型 token 数", cost_usd: "费用", "(daily)": "（每日）",
  tables: "表", columns: "列", written: "改动的表", commands: "命令", reads: "读取", writes: "写入", deletes: "删除",
  endpoints: "端点", targets: "接收方",

  Inbox: "待办", Sessions: "会话", Audit: "审计", Alerts: "告警", Tokens: "令牌", "Kill switch": "紧急终止",
  "Sign in": "登录", "Sign out": "退出", Cancel: "取消", Search: "搜索", Next: "下一项",
  "Continue with single sign-on": "使用单点登录",
  "Approver's or administrator's token": "审批人或管理员令牌",
  "To get one, run": "获取令牌请运行",
  "This page could not be loaded or refreshed: {0}": "无法加载或刷新此页面：{0}",

  Who: "发起方", Why: "原因", Rule: "规则", Owner: "负责人", Session: "会话", Folder: "目录", Program: "程序", Server: "服务器",
  Approvers: "审批人", Approvals: "已获批准", Expires: "过期时间", Target: "对象", Task: "任务", Count: "次数", Record: "记录",
  Started: "开始时间", Door: "入口", Command: "命令", Stopped: "终止原因", "Delegated by": "委托方", "for {0}": "代表 {0}",
  Agent: "智能体", Role: "角色", User: "用户", Groups: "用户组", Kind: "类型", Name: "名称", Reason: "原因", Note: "备注",

  "Waiting for approval": "等待审批",
  "Nothing is waiting": "没有待审批的请求",
  "Actions that need a person appear here as they are held.": "需要人工审批的操作会实时显示在这里。",
  "Exact arguments": "完整参数",
  "What it touches": "涉及范围",
  "What the session did just before": "该会话此前的操作",
  "Note for the agent, if you reject": "备注（驳回时会告知智能体）",
  Reject: "驳回", "Approve once": "批准一次",
  "Approved by {0}. This exact action may run once.": "{0} 已批准。此操作可按原样执行一次。",
  "Rejected by {0}.": "{0} 已驳回。",
  "Nobody answered in time, so it was denied.": "无人及时处理，已自动拒绝。",
  "This request is void.": "此请求已作废。",

  "No sessions": "暂无会话", Budget: "预算", Timeline: "时间线",
  "These are the newest {0}. Name an agent to see others.": "仅显示最近 {0} 个，可按智能体查找其余会话。",
  "The policy sets no budget for this session.": "策略未给此会话设置预算。",

  "Audit trail": "审计记录", "Search the trail": "搜索审计记录", "Any verdict": "全部判定", "Show older": "显示更早的记录",
  "Last hour": "最近 1 小时", "Last 24 hours": "最近 24 小时", "Last 7 days": "最近 7 天", "Last 30 days": "最近 30 天",
  "Verdicts over time": "判定趋势", "No record matches": "没有匹配的记录", "No alerts": "暂无告警",
  "The chart ignores the search text.": "图表不按搜索文字筛选。",

  Issue: "签发", Revoke: "吊销", Lasts: "有效期", "Never expires": "永不过期", "No tokens": "暂无令牌",
  "1 hour": "1 小时", "1 day": "1 天", "30 days": "30 天", "90 days": "90 天",
  "Copy this token now. It is not shown again.": "请立即复制此令牌，之后不再显示。",
  "Revoke the token of {0}?": "吊销 {0} 的令牌？",
  "It stops working at once, and so does every token that it handed on.": "该令牌及其转授的所有令牌将立即失效。",

  Kill: "终止", "Kill session": "终止会话", "Kill everything": "全部终止", "Kill {0}?": "终止 {0}？", "Kill every agent?": "终止所有智能体？",
  "One agent": "单个智能体", "One session": "单个会话", Everything: "全部", "Earlier kills": "终止记录",
  "Every agent's sessions, tokens and requests.": "所有智能体的会话、令牌和请求。",
  "A kill ends what exists now, within a second. It does not ban a name, and people's tokens stay.":
    "终止在一秒内生效，只针对当前已有的对象：不会封禁名称，人员的令牌不受影响。",
  "Its tokens, passes and waiting requests die, its connections close and its sandboxes stop. This cannot be undone.":
    "相关令牌、通行许可和待审批请求将失效，连接关闭，沙箱停止。此操作无法撤销。",
  "Killed. Sessions: {0}, tokens: {1}, passes: {2}, requests: {3}.": "已终止。会话：{0}，令牌：{1}，通行许可：{2}，请求：{3}。",
  "Nothing live matched, so nothing was killed.": "没有匹配的活动对象，未终止任何内容。",
};
