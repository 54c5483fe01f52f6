BEGIN TRANSACTION;
CREATE TABLE voiceagents_agents (
	number INTEGER NOT NULL, 
	id CHAR(32) NOT NULL, 
	identity TEXT NOT NULL, 
	definition TEXT NOT NULL, 
	PRIMARY KEY (number), 
	UNIQUE (id), 
	UNIQUE (identity)
);
INSERT INTO "voiceagents_agents" VALUES(1,'c63034f7bc024f2786162ab3f221d93c','058f8a82631e0a82b6a746d76217e789','{"id":"c63034f7-bc02-4f27-8616-2ab3f221d93c","name":"clerk","description":"Files things.","instructions":"File it.","llm":"openai","temperature":0.2,"top_k":5,"max_tokens":50,"role":"filer","team":"office","metadata":{"tenant":"acme","floor":3},"version":1,"created_at":"2027-01-02T11:47:10.876165Z","updated_at":"2027-01-02T11:47:10.876165Z"}');
INSERT INTO "voiceagents_agents" VALUES(2,'4aa15ae9af374f46bc530db0d92fe3c8','666c13d1c13f68ab1df204e6d7d764bd','{"id":"4aa15ae9-af37-4f46-bc53-0db0d92fe3c8","name":"desk","prompt":{"id":"welcome","variables":{"shop":"Acme"}},"greeting":"Hello.","stt":"whisper","tts":"piper","tools":["leave_work"],"delegates":["c63034f7-bc02-4f27-8616-2ab3f221d93c"],"top_p":0.9,"nickname":"Mira","team":"office","metadata":{"tenant":"acme","floor":3},"config":{"hours":[9,17]},"version":2,"created_at":"2027-01-02T11:47:10.886467Z","updated_at":"2027-01-02T11:47:10.897170Z"}');
CREATE TABLE voiceagents_calls (
	id TEXT NOT NULL, 
	call_id TEXT NOT NULL, 
	started_at DATETIME NOT NULL, 
	setup TEXT NOT NULL, 
	summary TEXT NOT NULL, 
	caller TEXT, outcome TEXT, errors INTEGER DEFAULT '0' NOT NULL, cut_ins INTEGER DEFAULT '0' NOT NULL, interruptions INTEGER DEFAULT '0' NOT NULL, unanswered INTEGER DEFAULT '0' NOT NULL, worst_wait DOUBLE DEFAULT '0' NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "voiceagents_calls" VALUES('dad0323c66ce4d67886895f6e331f5c3','fd78daaa16ea49d889111d386325a994','2027-01-02 11:47:10.914910','{"metadata":{"tenant":"acme"},"turn_options":{"min_delay":0.4,"max_delay":1.1,"timer_delay":0.9,"dictation_delay":1.05,"hesitations":["um","umm","uh","uhh","er","erm","and","but","or","because","if","a","an","the","my","your","our","of","with"],"hesitation_delay":1.5,"answers":["yes","yeah","yep","no","nope","okay","ok","sure","correct","please"],"mode":"auto","pause":0.06,"predict_after":0.15,"predict_again":0.25,"min_speech":0.06,"speech_threshold":0.5,"max_drafts":4,"draft_lead":0.6,"backchannels":["mm","mmm","hm","hmm","mhm","mm-hm","mm-hmm","uh-huh","uh","um","ah","oh","aha","ok","okay","yeah","yep","right","all right","alright","sure","cool","great","I see","got it","makes sense","that makes sense"],"farewells":["bye","goodbye","good bye","thanks","thank you","you too","cheers","take care"],"interruptions":true,"over_protected":"keep"},"began":1000.05}','{"agent":"desk","seconds":0.602,"turns":1,"reason":"hang_up","usage":{"llm_requests":1,"discarded_drafts":0,"input_tokens":0,"output_tokens":0},"has_audio":true,"audio_lost":false}',NULL,'booked',0,0,0,0,0.434);
CREATE TABLE voiceagents_call_audio (
	call TEXT NOT NULL, 
	number INTEGER NOT NULL, 
	channel INTEGER NOT NULL, 
	until DOUBLE NOT NULL, 
	samples BLOB NOT NULL, 
	PRIMARY KEY (call, number), 
	FOREIGN KEY(call) REFERENCES voiceagents_calls (id) ON DELETE CASCADE
);
INSERT INTO "voiceagents_call_audio" VALUES('dad0323c66ce4d67886895f6e331f5c3',2,0,3.84000000000039198866e-01,X'3275881FA91F401F401F401F401F401F401F401F401F401F401F401F401F401F401F401F401F401F401F401F401F401F401F401F401F401F401F401F401F401F');
INSERT INTO "voiceagents_call_audio" VALUES('dad0323c66ce4d67886895f6e331f5c3',4,0,0.544000000000171,X'00000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000');
INSERT INTO "voiceagents_call_audio" VALUES('dad0323c66ce4d67886895f6e331f5c3',5,1,6.0200000000008913048e-01,X'401F401F401F401F401F401F401F401F401F401F401F401F401F401F401F401F401F401F401F401F401F401F401F401F401F401F401F401F401F401F401F401F');
CREATE TABLE voiceagents_call_entries (
	call TEXT NOT NULL, 
	number INTEGER NOT NULL, 
	entries TEXT NOT NULL, 
	PRIMARY KEY (call, number), 
	FOREIGN KEY(call) REFERENCES voiceagents_calls (id) ON DELETE CASCADE
);
INSERT INTO "voiceagents_call_entries" VALUES('dad0323c66ce4d67886895f6e331f5c3',0,'[["events",{"type":"agent_state","time":0.0,"state":"thinking","agent":"desk"}]]');
INSERT INTO "voiceagents_call_entries" VALUES('dad0323c66ce4d67886895f6e331f5c3',1,'[["events",{"type":"agent_state","time":0.0,"state":"listening","agent":"desk"}],["steps",{"now":1000.114,"signal":{"type":"Speech","mid_reply":false,"parting":false,"asked":false},"commands":[{"type":"Hold"},{"type":"Listen"}]}],["events",{"type":"user_state","time":0.064,"state":"speaking"}],["steps",{"now":1000.2420000000001,"signal":{"type":"Pause","since":1000.1780000000001},"commands":[{"type":"Transcribe","revision":1}]}],["events",{"type":"user_state","time":0.192,"state":"paused"}],["steps",{"now":1000.3280000000001,"signal":{"type":"Tick"},"commands":[{"type":"Predict","revision":1}]}],["steps",{"now":1000.3280000000001,"signal":{"type":"Predicted","revision":1,"probability":1.0},"commands":[]}],["events",{"type":"user_caption","time":0.292,"text":"Hi","speaker":null}],["steps",{"now":1000.3420000000001,"signal":{"type":"Heard","revision":1,"text":"Hi"},"commands":[{"type":"Interrupt"},{"type":"StartDraft","text":"Hi"}]}]]');
INSERT INTO "voiceagents_call_entries" VALUES('dad0323c66ce4d67886895f6e331f5c3',3,'[["requests",{"agent":"desk","began":0.292,"first_output":0.492,"ended":0.512,"input_tokens":0,"output_tokens":0,"error":null}],["steps",{"now":1000.5780000000001,"signal":{"type":"Tick"},"commands":[{"type":"Commit","text":"Hi","speech_ended":1000.1780000000001,"transcribed":1000.3420000000001}]}],["events",{"type":"agent_state","time":0.528,"state":"thinking","agent":"desk"}],["events",{"type":"user_state","time":0.528,"state":"quiet"}],["events",{"type":"user_message","time":0.528,"text":"Hi","speaker":null,"via":"speech","continues":false}],["events",{"type":"turn_metrics","time":0.562,"latency_ms":434.0,"first_sound_ms":434.0,"stt_ms":164.0,"tools_ms":0.0,"llm_ms":220.0,"tts_ms":50.0,"wait_ms":0.0}],["events",{"type":"agent_state","time":0.562,"state":"speaking","agent":"desk"}],["events",{"type":"agent_state","time":0.602,"state":"thinking","agent":"desk"}],["events",{"type":"agent_caption","time":0.602,"text":"Yes.","agent":"desk"}],["events",{"type":"agent_message","time":0.602,"text":"Yes.","agent":"desk","interrupted":false}],["events",{"type":"agent_state","time":0.602,"state":"listening","agent":"desk"}],["steps",{"now":1000.652,"signal":{"type":"EndNow"},"commands":[]}],["events",{"type":"closed","time":0.602,"reason":"hang_up","usage":{"llm_requests":1,"discarded_drafts":0,"input_tokens":0,"output_tokens":0}}]]');
CREATE TABLE voiceagents_call_labels (
	label TEXT NOT NULL, 
	call TEXT NOT NULL, 
	PRIMARY KEY (label, call), 
	FOREIGN KEY(call) REFERENCES voiceagents_calls (id) ON DELETE CASCADE
);
INSERT INTO "voiceagents_call_labels" VALUES('8b3c1a43242f8b406fd0e58bd37b200b','dad0323c66ce4d67886895f6e331f5c3');
CREATE TABLE voiceagents_delegations (
	child CHAR(32) NOT NULL, 
	parent CHAR(32) NOT NULL, 
	PRIMARY KEY (child, parent), 
	FOREIGN KEY(child) REFERENCES voiceagents_agents (id), 
	FOREIGN KEY(parent) REFERENCES voiceagents_agents (id) ON DELETE CASCADE
);
INSERT INTO "voiceagents_delegations" VALUES('c63034f7bc024f2786162ab3f221d93c','4aa15ae9af374f46bc530db0d92fe3c8');
CREATE TABLE voiceagents_facts (
	tenant TEXT NOT NULL, 
	caller TEXT NOT NULL, 
	number INTEGER NOT NULL, 
	text TEXT NOT NULL, 
	PRIMARY KEY (tenant, caller, number)
);
INSERT INTO "voiceagents_facts" VALUES('3d696cf2653d7ce0cb6521b232c1a587','34c35fcf33ae62c3590d71e4ef4b8656',1,'"Likes tea."');
CREATE TABLE voiceagents_labels (
	label TEXT NOT NULL, 
	block INTEGER NOT NULL, 
	bits BLOB NOT NULL, 
	PRIMARY KEY (label, block)
);
INSERT INTO "voiceagents_labels" VALUES('3fb21afa6014827bd728a77856eb0176',0,X'0000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000006');
INSERT INTO "voiceagents_labels" VALUES('7c52a5efcdf9fa918c220e26d217806f',0,X'0000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000006');
INSERT INTO "voiceagents_labels" VALUES('5b207a077d35a31a30d88e13e44e94a2',0,X'0000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000002');
INSERT INTO "voiceagents_labels" VALUES('8b3c1a43242f8b406fd0e58bd37b200b',0,X'0000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000006');
INSERT INTO "voiceagents_labels" VALUES('4f53cda18c2baa0c0354bb5f9a3ecbe5',0,X'0000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000006');
INSERT INTO "voiceagents_labels" VALUES('17f64a401b76e1e9f1fb38364437a6de',0,X'0000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000004');
INSERT INTO "voiceagents_labels" VALUES('c410b369f96e4636a1b9e55efbde963a',0,X'0000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000004');
CREATE TABLE voiceagents_mail (
	id CHAR(32) NOT NULL, 
	recipient CHAR(32) NOT NULL, 
	text TEXT NOT NULL, 
	origin TEXT NOT NULL, 
	sent_at DATETIME NOT NULL, 
	state TEXT NOT NULL, 
	attempts INTEGER NOT NULL, 
	free_at DOUBLE NOT NULL, 
	result TEXT NOT NULL, writes TEXT DEFAULT '[]' NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(recipient) REFERENCES voiceagents_agents (id) ON DELETE CASCADE
);
INSERT INTO "voiceagents_mail" VALUES('032e09c3aa1d4a888a70c5efc5716722','c63034f7bc024f2786162ab3f221d93c','"File it."','{"agent":"desk"}','2027-01-02 11:47:10.909158','waiting',0,1.79791341578754901883e+09,'null','[{"tool":"file","arguments":"{\"paper\": 1}","extra":{},"result":"Filed."}]');
CREATE TABLE voiceagents_prompts (
	id TEXT NOT NULL, 
	owner TEXT NOT NULL, 
	version INTEGER NOT NULL, 
	label TEXT NOT NULL, 
	metadata TEXT NOT NULL, 
	template TEXT NOT NULL, 
	created_at DATETIME NOT NULL, 
	CONSTRAINT voiceagents_prompts_key PRIMARY KEY (id, owner, version)
);
INSERT INTO "voiceagents_prompts" VALUES('welcome','4f53cda18c2baa0c0354bb5f9a3ecbe5',1,'4f53cda18c2baa0c0354bb5f9a3ecbe5','{}','"Welcome to {{shop}}."','2027-01-02 11:47:10.869241');
INSERT INTO "voiceagents_prompts" VALUES('welcome','4f53cda18c2baa0c0354bb5f9a3ecbe5',2,'4f53cda18c2baa0c0354bb5f9a3ecbe5','{}','"Bienvenue \u00e0 {{shop}}."','2027-01-02 11:47:10.871788');
INSERT INTO "voiceagents_prompts" VALUES('welcome','5b380166cd6a284b818cb722906b1600',1,'49edf498ae8841fd3492be5a947772ca','{"tenant":"rival"}','"Rival''s own."','2027-01-02 18:10:15.776561');
CREATE TABLE voiceagents_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT voiceagents_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "voiceagents_version" VALUES('0003');
CREATE INDEX voiceagents_delegations_parent ON voiceagents_delegations (parent);
CREATE INDEX voiceagents_mail_recipient ON voiceagents_mail (recipient, state);
CREATE INDEX voiceagents_mail_due ON voiceagents_mail (state, free_at);
CREATE INDEX voiceagents_calls_call_id ON voiceagents_calls (call_id);
CREATE INDEX voiceagents_calls_caller ON voiceagents_calls (caller);
CREATE INDEX voiceagents_call_labels_call ON voiceagents_call_labels (call);
CREATE INDEX voiceagents_prompts_label ON voiceagents_prompts (id, label);
CREATE INDEX voiceagents_calls_listing ON voiceagents_calls (started_at, id, outcome, errors, cut_ins, interruptions, unanswered, worst_wait);
COMMIT;
