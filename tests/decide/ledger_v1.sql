-- A ledger as version 1 wrote it. Every release must open it, so never write it anew.
BEGIN TRANSACTION;
CREATE TABLE journeys_costs (
            action TEXT NOT NULL,
            cost DOUBLE PRECISION NOT NULL,
            PRIMARY KEY (action, cost)
        );
INSERT INTO "journeys_costs" VALUES('voucher',0.05);
CREATE TABLE journeys_decisions (
            serial INTEGER PRIMARY KEY AUTOINCREMENT,
            decision_id TEXT NOT NULL,
            position INTEGER NOT NULL DEFAULT 0,
            customer TEXT NOT NULL,
            customer_key TEXT NOT NULL,
            time BIGINT NOT NULL,
            action TEXT NOT NULL,
            cost DOUBLE PRECISION NOT NULL,
            propensity DOUBLE PRECISION,
            pathway TEXT NOT NULL,
            chances TEXT,
            features TEXT NOT NULL,
            setting_id TEXT NOT NULL,
            UNIQUE (decision_id, position)
        );
INSERT INTO "journeys_decisions" VALUES(1,'a370cadb5074637491953e59a5efa06d',0,'c0','a37c0',1772452800000000,'voucher',0.05,1.0,'model','[0.0,0.0,1.0]','{"segment":"keen"}','44d4edb0d667518a');
INSERT INTO "journeys_decisions" VALUES(2,'aa15f8b7c3269349eea9a139d51cfdd4',0,'c1','aa1c1',1772452800000000,'voucher',0.05,1.0,'model','[0.0,0.0,1.0]','{"segment":"keen"}','44d4edb0d667518a');
CREATE TABLE journeys_outcomes (
            serial INTEGER PRIMARY KEY AUTOINCREMENT,
            outcome_id TEXT NOT NULL UNIQUE,
            decision_id TEXT,
            position INTEGER,
            customer TEXT NOT NULL,
            time BIGINT,
            received BIGINT NOT NULL,
            reward DOUBLE PRECISION NOT NULL,
            ended INTEGER NOT NULL
        );
INSERT INTO "journeys_outcomes" VALUES(1,'o1','a370cadb5074637491953e59a5efa06d',NULL,'c0',NULL,1798714404111095,9.5,0);
CREATE TABLE journeys_schema (version INTEGER NOT NULL);
INSERT INTO "journeys_schema" VALUES(1);
CREATE TABLE journeys_sends (
            action TEXT NOT NULL,
            cost DOUBLE PRECISION NOT NULL,
            time BIGINT NOT NULL,
            so_far BIGINT NOT NULL,
            PRIMARY KEY (action, cost, time)
        );
INSERT INTO "journeys_sends" VALUES('voucher',0.05,1772452800000000,2);
CREATE TABLE journeys_settings (
            setting_id TEXT PRIMARY KEY,
            model_version TEXT NOT NULL,
            actions TEXT NOT NULL,
            default_action TEXT NOT NULL,
            policy TEXT NOT NULL
        );
INSERT INTO "journeys_settings" VALUES('44d4edb0d667518a','3d03f6bf25ba','["none", "mail", "voucher"]','none','{"explore":{"method":"epsilon_greedy","epsilon":0.0},"holdout":0.0,"random":0.0,"usual":0.0,"pilot":1.0,"salt":"","eligible":{},"consent":[],"suppress":[],"caps":[],"cooldowns":[],"quiet_hours":[],"dates":[],"budgets":[]}');
CREATE INDEX journeys_decisions_by_customer ON journeys_decisions (customer_key, time);
CREATE INDEX journeys_decisions_by_time ON journeys_decisions (time);
CREATE INDEX journeys_outcomes_by_customer ON journeys_outcomes (customer);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('journeys_decisions',2);
INSERT INTO "sqlite_sequence" VALUES('journeys_outcomes',1);
COMMIT;
